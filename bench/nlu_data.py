"""Datasets of the NLU benchmarks, and pipelines trained on them.

Everything is for `tuning` or for `scoring`. Nothing in the product is fitted to the latter.
"""

import csv
import random
import re
import tomllib
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from bench.regression.embedding_cache import get_reranker
from callrouter.learner.encoder import DEFAULT_ENCODER, MULTILINGUAL_ENCODER, Encoder
from callrouter.service.domain.destination import Destination
from callrouter.service.domain.router_settings import RouterSettings
from callrouter.service.offline.router import OfflineRouter
from callrouter.service.pipeline.examples import Example, prepare_examples
from callrouter.service.pipeline.model_bundle import (
    AsyncRecognizer,
    ModelBundle,
    SecondPassProtocol,
)
from callrouter.service.pipeline.pipeline import Pipeline
from callrouter.service.pipeline.preprocessing import Preprocessor

DATASET_DIRECTORY = Path(__file__).with_name("nlu_datasets")
HARD_CATEGORIES = ("negated", "story", "two")

LabelledRequests = list[tuple[str, list[str]]]
"""Pairs of request text and expected destinations."""


@dataclass
class NluDataset:
    name: str
    examples: dict[str, list[str]]
    prompts: dict[str, str] = field(default_factory=dict)
    calls: dict[str, LabelledRequests] = field(default_factory=lambda: defaultdict(list))
    """By kind. The ordinary ones are `plain`."""
    priority: str | None = None
    language: str = "en"

    def get_prompt(self, destination: str) -> str:
        return self.prompts.get(destination, destination.replace("_", " "))

    async def build_pipeline(
        self,
        recognizers: AsyncRecognizer | None = None,
        second_pass_recognizer: SecondPassProtocol | None = None,
    ) -> Pipeline:
        models = ModelBundle(
            get_preprocessor(self.language),
            recognizers,
            1,
            second_pass_recognizer=second_pass_recognizer,
            reranker=get_reranker(self.language),
        )
        router = OfflineRouter(models, RouterSettings(language=self.language))
        examples = [
            Example(
                Destination(
                    name=name, prompt=self.prompts.get(name, ""), priority=name == self.priority
                ),
                text,
            )
            for name, texts in self.examples.items()
            for text in texts
        ]
        router.add_examples(
            await prepare_examples(router.pipeline, examples, include_phones=bool(recognizers))
        )
        if recognizers:
            await router.adapt_models()
        return router.pipeline


@cache
def get_preprocessor(language: str) -> Preprocessor:
    return Preprocessor(
        Encoder(DEFAULT_ENCODER if language == "en" else MULTILINGUAL_ENCODER), language
    )


def read_dataset(name: str) -> dict[str, Any]:
    return tomllib.loads((DATASET_DIRECTORY / f"{name}.toml").read_text("utf-8"))


def split_alternatives(text: str) -> list[str]:
    return [each.strip() for each in text.split("|")]


def read_rows(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def strip_punctuation(text: str) -> str:
    """Return `text` without punctuation, like a transcript of speech without pauses."""
    return re.sub(r"[,.;:?!](?=\s|$)", "", text)


def load_written_datasets(split: str) -> list[NluDataset]:
    datasets = []
    for path in sorted(
        DATASET_DIRECTORY.glob("*.toml"), key=lambda path: ("-" in path.stem, path.stem)
    ):
        data = read_dataset(path.stem)
        if data.pop("use", None) != split:
            continue
        priority, language, hard = (
            data.pop("priority"),
            data.pop("language", "en"),
            data.pop("hard"),
        )
        dataset = NluDataset(path.stem, {}, priority=priority, language=language)
        for name, entry in data.items():
            dataset.examples[name], dataset.prompts[name] = (
                split_alternatives(entry["examples"]),
                entry["prompt"],
            )
            kind = "urgent" if name == priority else "plain"
            dataset.calls[kind] += [(text, [name]) for text in split_alternatives(entry["calls"])]
        dataset.calls |= {kind: parse_labelled_requests(text) for kind, text in hard.items()}
        datasets.append(dataset)
    return datasets


def load_business_lines(split: str) -> list[NluDataset]:
    """Return the lines of `split`: about 29 destinations each, with three or four examples."""
    datasets = []
    for path in sorted((DATASET_DIRECTORY / "lines").glob("*.toml")):
        data = read_dataset(f"lines/{path.stem}")
        if data.pop("use") != split:
            continue
        dataset = NluDataset(path.stem, {})
        off_topic, hard = data.pop("off_topic"), data.pop("hard")
        for name, entry in data.items():
            dataset.prompts[name] = entry.pop("prompt")
            dataset.examples[name] = split_alternatives(entry.pop("examples"))
            for kind, texts in entry.items():
                dataset.calls[kind] += [(text, [name]) for text in split_alternatives(texts)]
        dataset.calls |= {kind: parse_labelled_requests(text) for kind, text in hard.items()}
        dataset.calls["off_topic"] = [(text, []) for text in split_alternatives(off_topic)]
        datasets.append(dataset)
    return datasets


def load_signal_calls(split: str) -> dict[str, list[str]]:
    """Return the calls of `split` that any router may get, such as threats to life, by kind."""
    return {kind: split_alternatives(text) for kind, text in read_dataset("signals")[split].items()}


def parse_labelled_requests(text: str) -> LabelledRequests:
    """Return the requests in `text`, which has the form "request > destination | ..."."""
    pairs = (each.split(" > ") for each in split_alternatives(text))
    return [(request, expected.split()) for request, expected in pairs]


def load_clinic_dataset(data: Path) -> NluDataset:
    """Return the hard-callers dataset, which is for scoring only."""
    dataset = NluDataset("hard-callers", defaultdict(list), priority="emergency")
    for row in read_rows(data / "hard-callers" / "examples.csv"):
        dataset.examples[row["destination"]].append(row["text"])
        dataset.prompts[row["destination"]] = row["prompt"]
    for row in read_rows(data / "hard-callers" / "calls.csv"):
        kind = {"rambling": "story", "two requests": "two"}.get(row["kind"], row["kind"])
        kind = (
            "plain"
            if kind in ("one word", "names", "rare words", "angry", "sounds urgent")
            else kind
        )
        dataset.calls[kind].append((row["text"], re.findall(r"\w+", row["destination"])))
    return dataset


def load_public_dataset(
    data: Path,
    name: str,
    split: str,
    examples_per_destination: int | None = 5,
    priority: str | None = None,
) -> NluDataset:
    """Return dataset `name` with `examples_per_destination` examples, or all if None.

    The tuning `split` takes its calls from the unused training sentences.
    """
    rows = read_rows(data / "text" / f"{name}.csv")
    random.Random(split).shuffle(rows)
    dataset = NluDataset(
        f"{name}, {examples_per_destination or 'all'} each", defaultdict(list), priority=priority
    )
    for row in rows:
        text, destination = row["text"], row["destination"]
        if row["split"] == "train" and len(dataset.examples[destination]) < (
            examples_per_destination or len(rows)
        ):
            dataset.examples[destination].append(text)
        elif (row["split"] == "train") == (split == "tuning"):
            kind = "urgent" if destination == priority else "plain"
            dataset.calls[kind].append((text, [destination]))
    return dataset


def add_composed_requests(dataset: NluDataset, split: str, count: int) -> None:
    """Add `count` requests of each hard category to `dataset`, composed from its plain ones."""
    templates, rng = read_dataset("composed")[split], random.Random(0)
    for kind in HARD_CATEGORIES:
        while len(dataset.calls[kind]) < count:
            (other, [first]), (expected, [second]) = rng.sample(dataset.calls["plain"], 2)
            chat, more = rng.sample(split_alternatives(templates["chat"]), 2)
            text = rng.choice(split_alternatives(templates[kind])).format(
                other=other.rstrip(".?! "),
                expected=expected.rstrip(".?! "),
                name=dataset.get_prompt(first),
                chat=chat,
                more=more,
            )
            if first != second:
                dataset.calls[kind].append((text, [second, first][: 2 if kind == "two" else 1]))
