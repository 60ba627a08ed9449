"""Fits the disclosure classifier, and writes its weights.

python -m bench.fit_disclosure MODEL

Every sentence is model-written. Each is typed, and most are also synthesized and recognized by one
of several routers, so that the weights expect recognition errors. No public data is used.
"""

import argparse
import asyncio
import json
import random
import re
import tomllib
from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from importlib.resources import files
from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn.feature_extraction import DictVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GroupKFold, cross_val_predict

from bench import redaction
from bench.nlu_data import (
    get_preprocessor,
    load_business_lines,
    load_signal_calls,
    load_written_datasets,
)
from callrouter.asr.models import find_model
from callrouter.confidence.sources import get_source
from callrouter.learner.trial import Utterance
from callrouter.service.offline.recognition_cache import DiskCachedRecognizer
from callrouter.service.pipeline.nlu.lexicon import load_lexicon
from callrouter.service.redaction import MASK, Allowlist, RedactionContext, disclosure
from callrouter.service.redaction.hypothesis import RedactionInput

TYPED_COPIES = 3
"""Of a template with slots, each with other values."""
SPOKEN_CALLS_PER_ROUTER = 40
RIDGE_PENALTY = 0.7
MIN_TEMPLATE_COUNT = 3
"""A feature of fewer templates is left out, so that no secret of the training set is a feature."""
MIN_WEIGHT = 0.02


@dataclass(frozen=True)
class Sample:
    template: str
    is_disclosure: bool
    utterance: Utterance
    secret_words: set[str]
    allowlist: Allowlist
    has_cue: bool


def load_templates():
    """Return the sentence lists of disclosure_training.toml, and the benchmark's tuning set."""
    text = Path(__file__).with_name("disclosure_training.toml").read_text("utf-8")
    data = {
        name: [" ".join(item.split()) for item in items.split(",")]
        for name, items in tomllib.loads(text).items()
    }
    return data | redaction.load_templates("tune")


def fill_slots(template, values, rng):
    """Return the parts of `template`, of which every second one is a slot's value."""
    filled = re.sub(r"\{\}", lambda _: f"[{rng.choice(values)}]", template)
    return redaction.expand_template(filled, rng)[-1]


def build_sample(template, is_disclosure, pipeline, words, secret_words, redacted):
    """Return the sample for the `redacted` `words`.

    A disclosure with a cue is not redacted, and so stands for one whose cue is not listed.
    """
    kept = tuple(words) if is_disclosure and redacted.has_cue else redacted.words
    vector = pipeline.models.preprocessor.encode_words(kept)
    utterance = Utterance(kept, (), () if redacted.has_cue else redacted.confidences, vector)
    secret_words = set(secret_words if is_disclosure else ())
    return Sample(
        template, is_disclosure, utterance, secret_words, pipeline.allowlist, redacted.has_cue
    )


def build_typed_sample(template, is_disclosure, pipeline, parts):
    redactor = pipeline.models.preprocessor.redactor
    redacted = redactor.redact_text("".join(parts), RedactionContext(pipeline.allowlist))
    case = redaction.build_typed_case(parts, redacted.words)
    return build_sample(template, is_disclosure, pipeline, case.words, case.secret_words, redacted)


async def build_spoken_sample(template, is_disclosure, pipeline, values, seed):
    rng = random.Random(seed + template)
    voice = rng.choice(redaction.VOICES)
    audio = [redaction.synthesize_audio(part, voice) for part in fill_slots(template, values, rng)]
    recognition = await pipeline.transcribe_audio(
        np.concatenate(audio), pipeline.language_model_key
    )
    source = get_source(recognition.recognizer, recognition.adaptive)
    confidences = pipeline.semantics.score(recognition.words, source).confidences
    hypothesis = RedactionInput("en", recognition.words, recognition.phones, confidences)
    redacted = pipeline.models.preprocessor.redactor.redact_speech(
        hypothesis, context=RedactionContext(pipeline.allowlist)
    )
    indices = redaction.find_secret_indices(recognition.words, audio)
    secret_words = [hypothesis.texts[index] for index in indices]
    return build_sample(template, is_disclosure, pipeline, hypothesis.texts, secret_words, redacted)


def list_other_requests(datasets):
    """Return requests of all kinds and businesses, of which any one router knows few words."""
    groups = [
        *load_signal_calls("tuning").values(),
        *(texts for dataset in datasets for texts in dataset.examples.values()),
        *(map(" ".join, sentences) for sentences in load_lexicon("en").prototypes.values()),
        (files("callrouter.learner") / "background_requests.txt").read_text("utf-8").splitlines(),
    ]
    return [text for texts in groups for text in texts]


async def build_samples(model):
    """Return the samples of all templates, which are dealt out to the tuning routers."""
    data, samples = load_templates(), []
    datasets = load_written_datasets("tuning") + load_business_lines("tuning")
    other_requests = list_other_requests(datasets)
    values, step = data["slot_values"], len(datasets)
    async with DiskCachedRecognizer(partial(find_model, "vosk", model), 1) as recognizer:
        for index, dataset in enumerate(datasets):
            pipeline, rng = await dataset.build_pipeline(recognizer), random.Random(dataset.name)
            calls = [text for requests in dataset.calls.values() for text, _ in requests]
            positives = data["disclosures"][index::step] + data["credentials"][index::step]
            positives += data["disclosures"][(index + step // 2) % step :: step]
            negatives = data["other_utterances"][index::step]
            spoken_calls = random.Random(0).sample(calls, SPOKEN_CALLS_PER_ROUTER)
            for template in positives + negatives + calls + other_requests[index::step]:
                is_disclosure = template in positives
                for _ in range(TYPED_COPIES if "{}" in template else 1):
                    parts = fill_slots(template, values, rng)
                    samples.append(build_typed_sample(template, is_disclosure, pipeline, parts))
            samples += [
                await build_spoken_sample(each, each in positives, pipeline, values, dataset.name)
                for each in positives + negatives + spoken_calls
                if MASK not in each
            ]
    return [sample for sample in samples if sample.utterance.words]


def build_matrix(rows, templates):
    """Return the matrix of the feature `rows`, one per `templates` item, and its column names."""
    templates_by_name = defaultdict(set)
    for features, template in zip(rows, templates, strict=True):
        for name in features:
            templates_by_name[name].add(template)
    vectorizer = DictVectorizer()
    matrix = vectorizer.fit_transform(
        {n: value for n, value in row.items() if len(templates_by_name[n]) >= MIN_TEMPLATE_COUNT}
        for row in rows
    )
    return matrix, vectorizer.feature_names_


def round_weights(names, weights):
    pairs = zip(names, weights.tolist(), strict=True)
    return {name: round(weight, 2) for name, weight in pairs if abs(weight) >= MIN_WEIGHT}


def fit_weights(samples):
    """Return the fields of `DisclosureWeights`."""
    templates = [sample.template for sample in samples]
    rows = [disclosure.extract_utterance_features(sample.utterance.words) for sample in samples]
    matrix, names = build_matrix(rows, templates)
    matrix = sparse.hstack([matrix, np.array([each.utterance.vector for each in samples])]).tocsr()
    targets = [1.0 if sample.is_disclosure else -1.0 for sample in samples]
    ridge = Ridge(RIDGE_PENALTY, fit_intercept=False)
    # The word model must learn from the scores that unseen phrasings get.
    scores = cross_val_predict(ridge, matrix, targets, groups=templates, cv=GroupKFold())
    ngram_weights, embedding_weights = np.split(ridge.fit(matrix, targets).coef_, [len(names)])

    encoder = get_preprocessor("en").encoder
    word_rows, word_templates, labels = zip(
        *(
            (features, sample.template, sample.utterance.words[index] in sample.secret_words)
            for sample, score in zip(samples, scores, strict=True)
            if not sample.has_cue
            for index, features in disclosure.extract_word_features(
                sample.utterance, sample.allowlist, encoder, score
            )
        ),
        strict=True,
    )
    word_matrix, word_names = build_matrix(word_rows, word_templates)
    word_model = LogisticRegression(fit_intercept=False, max_iter=300).fit(word_matrix, labels)
    return {
        "embedding": embedding_weights.round(3).tolist(),
        "utterance": round_weights(names, ngram_weights),
        "word": round_weights(word_names, word_model.coef_[0]),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a Vosk model directory")
    weights = fit_weights(asyncio.run(build_samples(parser.parse_args().model)))
    Path(str(disclosure.WEIGHTS_FILE)).write_text(json.dumps(weights, indent=0) + "\n", "utf-8")


if __name__ == "__main__":
    main()
