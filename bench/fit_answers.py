"""Fits the answer classifier to the sentences of bench/answer_training/, and writes its weights.

python -m bench.fit_answers

Every sentence is model-written and model-labelled. No public or scored data is used.
"""

import asyncio
import json
import random
import re
import tomllib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from sklearn.feature_extraction import DictVectorizer
from sklearn.linear_model import LogisticRegression

from bench.nlu_data import NluDataset, load_written_datasets, split_alternatives, strip_punctuation
from callrouter.service.languages import LANGUAGES
from callrouter.service.pipeline.answers import classifier
from callrouter.service.pipeline.answers.features import AnswerEvidence, AnswerFeatures
from callrouter.service.pipeline.nlu.boundaries import find_boundaries
from callrouter.service.pipeline.pipeline import Pipeline
from callrouter.service.pipeline.routing_policy import RoutingPolicy, TurnContext

TRAINING_DIRECTORY = Path(__file__).with_name("answer_training")
OPTION_COUNTS = {"single": (1,), "list": (2, 3), "closing": (0,)}
INVERSE_REGULARIZATION = 0.5
MIN_FEATURE_COUNT = 6
MIN_WEIGHT = 0.05
"""Smaller weights are left out of the file."""


@dataclass(frozen=True)
class Sample:
    text: str
    presented: list[str]
    intended: str
    """The option that `label` is about."""
    label: str


def read_training_file(name: str) -> dict:
    return tomllib.loads((TRAINING_DIRECTORY / f"{name}.toml").read_text("utf-8"))


def load_businesses(language: str) -> list[NluDataset]:
    """Return the routers that answers are composed for, without their priority destinations."""
    data = read_training_file(language)
    if "destinations" in data:
        requests = {name: split_alternatives(text) for name, text in data["destinations"].items()}
        dataset = NluDataset(language, {n: r[:3] for n, r in requests.items()}, language=language)
        dataset.calls["plain"] = [(text, [n]) for n, r in requests.items() for text in r[2:]]
        return [dataset]
    return [
        replace(each, examples={n: e for n, e in each.examples.items() if n != each.priority})
        for each in load_written_datasets("tuning")
        if each.name in data["businesses"]
    ]


def compose_sample(
    template: str,
    label: str,
    option_count: int,
    dataset: NluDataset,
    data: dict,
    rng: random.Random,
) -> Sample:
    """Return `template` with its slots filled at random from `data` and `dataset`."""
    *presented, foreign = rng.sample(list(dataset.examples), max(option_count, 1) + 1)
    indices = rng.sample(range(len(presented)), len(presented))
    digits, ordinals = data["positions"]["digits"], data["positions"]["ordinals"]
    slots = {name: split_alternatives(text) for name, text in data["slots"].items()}
    slots |= {
        "zero": digits[:1],
        "two": digits[2:3],
        "nine": digits[9:],
        "large_digit": digits[4:9],
    }
    for prefix, index in ("", indices[0]), ("rival_", indices[-1]):
        slots[f"{prefix}digit"] = [digits[index + 1]]
        slots[f"{prefix}position"] = split_alternatives(ordinals[index])
        if index == option_count - 1:
            slots[f"{prefix}position"] += split_alternatives(data["positions"]["last"])
    roles = {"": presented[indices[0]], "rival_": presented[indices[-1]], "foreign_": foreign}
    for prefix, name in roles.items():
        slots[f"{prefix}name"] = [dataset.get_prompt(name)]
        slots[f"{prefix}request"] = [t for t, names in dataset.calls["plain"] if names == [name]]
    slots["foreign_word"] = [max(dataset.get_prompt(foreign).split(), key=len)]

    def fill_slot(match: re.Match[str]) -> str:
        name = match[1]
        if name in slots:
            return fill_slots(rng.choice(slots[name]))
        frame, _, inner = name.partition("_")  # such as choose_foreign_name
        return fill_slots(rng.choice(slots[frame]).replace("{}", f"{{{inner}}}"))

    def fill_slots(text: str) -> str:
        return re.sub(r"\{(\w+)\}", fill_slot, text)

    text = fill_slots(template)
    # Speech often has no pause where text has a comma, unless the meaning depends on it.
    if rng.random() < 0.4 and not re.search(r"\{(no|not)\}, \{(\w+_)?(name|position)", template):
        text = strip_punctuation(text)
    return Sample(text, presented[:option_count], roles[""], label)


def generate_samples(language: str, businesses: list[NluDataset]) -> Iterator[tuple[int, Sample]]:
    """Yield (index into `businesses`, sample) for every template."""
    data, templates = read_training_file(language), read_training_file("templates")
    for question, option_counts in OPTION_COUNTS.items():
        for label, text in [*templates[question].items(), *templates["any"].items()]:
            for template, count in Counter(split_alternatives(text)).items():
                rng = random.Random(f"{language} {question} {template}")
                for _ in range(count * data["samples_per_template"]):
                    index, option_count = rng.randrange(len(businesses)), rng.choice(option_counts)
                    yield (
                        index,
                        compose_sample(template, label, option_count, businesses[index], data, rng),
                    )


def build_evidence(pipeline: Pipeline, text: str, presented: list[str]) -> AnswerEvidence:
    """Return what the classifier sees of `text`, as an answer to the destinations `presented`."""
    preprocessor, config = pipeline.models.preprocessor, pipeline.config
    presented_ids = [config.get_destination_id(name) for name in presented]
    turn = TurnContext(presented_ids=presented_ids, is_regression_test=True)
    pipeline.model.update_label_embeddings(config, preprocessor)
    policy = RoutingPolicy(pipeline.model, config, pipeline.example_cache, preprocessor, turn)
    utterance = preprocessor.build_text_utterance(text)
    boundaries = find_boundaries(utterance.words, text, preprocessor.language)
    features = policy.extract_features(utterance, boundaries)
    return policy.build_answer_evidence(features, policy.score_request(features))


def extract_rows(pipeline: Pipeline, sample: Sample) -> Iterator[tuple[AnswerFeatures, str]]:
    """Yield the features and the label of `sample` for each of its options."""
    evidence = build_evidence(pipeline, sample.text, sample.presented)
    for name, id in zip(sample.presented or [sample.intended], evidence.option_ids, strict=True):
        is_rival = sample.label in ("option", "addition") and name != sample.intended
        yield evidence.extract_features(id), "rival" if is_rival else sample.label


async def build_rows() -> list[tuple[AnswerFeatures, str]]:
    rows = []
    for language in LANGUAGES:
        businesses = load_businesses(language)
        pipelines = [await business.build_pipeline() for business in businesses]
        for index, sample in generate_samples(language, businesses):
            rows += extract_rows(pipelines[index], sample)
    return rows


def fit_weights(rows: list[tuple[AnswerFeatures, str]]) -> dict[str, dict[str, float]]:
    """Return the weights by feature and label.

    Each row also counts without its words, so that the word classes suffice: an operator's own
    yes has no weight as a word.
    """
    counts = Counter(name for features, _ in rows for name in features)
    matrix_rows = [
        {
            name: value
            for name, value in features.items()
            if counts[name] >= MIN_FEATURE_COUNT and (has_words or "word:" not in name)
        }
        for has_words in (True, False)
        for features, _ in rows
    ]
    vectorizer = DictVectorizer()
    model = LogisticRegression(C=INVERSE_REGULARIZATION, fit_intercept=False, max_iter=300)
    model.fit(vectorizer.fit_transform(matrix_rows), [label for _, label in rows] * 2)
    weights = {
        name: {
            label: round(weight, 2)
            for label, weight in zip(model.classes_.tolist(), column.tolist(), strict=True)
            if abs(weight) >= MIN_WEIGHT
        }
        for name, column in zip(vectorizer.feature_names_, model.coef_.T, strict=True)
    }
    return {name: by_label for name, by_label in weights.items() if by_label}


def write_weights(weights: dict[str, dict[str, float]]) -> None:
    """Write `weights` with one feature on each line, so that a diff is readable."""
    lines = ",\n".join(
        f"{json.dumps(name, ensure_ascii=False)}:{json.dumps(by_label, separators=(',', ':'))}"
        for name, by_label in weights.items()
    )
    text = f'{{"version": {classifier.WEIGHTS_VERSION}, "weights": {{\n{lines}\n}}}}\n'
    Path(str(classifier.WEIGHTS_FILE)).write_text(text, "utf-8")


if __name__ == "__main__":
    write_weights(fit_weights(asyncio.run(build_rows())))
