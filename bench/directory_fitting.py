"""Fit the detector of spoken requests for a person to the `dev` split, and write its weights.

python -m bench.directory_fitting DATA NAMES --model MODEL
"""

import asyncio
import json
import random
from collections import Counter
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold

from bench import directory, directory_data
from callrouter.service.pipeline.directory.lookup import collect_evidence
from callrouter.service.pipeline.directory.request_detector import WEIGHTS_FILE, compute_features

INVERSE_L2_PENALTY, FOLD_COUNT = 0.3, 5
ERROR_COSTS = {"introduction": (3, 9), "topic": (4, 1.5), "mention": (2, 1), "request": (1, 1)}
"""By kind, with a name that is not listed and with one that is. The first sends the caller to an
agent. The second costs one question, unless it offers the caller's namesake."""
HUMAN_KINDS = {"name": "request", "introduction": "introduction", "request": "topic"}
HUMAN_CALL_STRIDE = 6


class Case(NamedTuple):
    kind: str
    wording: str
    """Cross-validation holds out whole wordings."""
    is_request: bool
    features: dict[str, float]


async def list_utterances(arguments, pipeline):
    """Yield the kind, wording, label, routing result and directory of each training case."""
    split = directory_data.SPLITS[arguments.split]
    people = directory_data.generate_people(arguments.names, directory.LARGE_SIZE, split.seed)
    small, large, unlisted, empty = (await directory.build_indices(pipeline, people)).values()
    requested_people, voices = people[: directory.SMALL_SIZE], split.voices
    results_by_kind = {
        kind: await directory.route_other_requests(pipeline, people, templates, voices)
        for kind, templates in split.other_templates.items()
    }
    results_by_kind["request"] = await directory.route_requests(
        pipeline, requested_people, split.person_templates, voices
    )
    rng = random.Random(0)
    for kind, results in results_by_kind.items():
        for request, result in results.items():
            for index in rng.choice([small, large]), rng.choice([unlisted, empty]):
                yield kind, request.template, kind == "request", result, index
    names = directory.load_named_calls(arguments)
    indices = [
        await directory.build_namesake_index(pipeline, people, names.values(), size)
        for size in (directory.SMALL_SIZE, directory.LARGE_SIZE)
    ]
    for call, index in zip(list(names)[::HUMAN_CALL_STRIDE], cycle(indices), strict=False):
        if parts := await directory_data.split_call(pipeline, call, names[call]):
            for part, samples in parts._asdict().items():
                result = await pipeline.route_utterance(samples)
                yield HUMAN_KINDS[part], f"speaker {call.speaker}", part == "name", result, index


async def collect_cases(arguments, pipeline):
    """Return the cases that reach the detector."""
    cases = []
    async for kind, wording, is_request, result, index in list_utterances(arguments, pipeline):
        if (evidence := await collect_evidence(pipeline, index, result)).hypotheses:
            features = compute_features(pipeline, index, result, evidence.hypotheses)
            cases.append(Case(kind, wording, is_request, features))
    return cases


def fit_weights(cases):
    """Return the weight of each feature. They are standardized for the penalty."""
    names = [name for name in cases[0].features if name != "bias"]
    matrix = np.array([[case.features[name] for name in names] for case in cases], float)
    mean, scale = matrix.mean(axis=0), matrix.std(axis=0)
    model = LogisticRegression(C=INVERSE_L2_PENALTY)
    model.fit(
        (matrix - mean) / scale,
        [int(case.is_request) for case in cases],
        [ERROR_COSTS[case.kind][case.features["listed_log_odds"] > 0] for case in cases],
    )
    weights = model.coef_[0] / scale
    return dict(zip(names, weights, strict=True)) | {"bias": model.intercept_[0] - mean @ weights}


def print_cross_validation(cases):
    totals, detections = Counter(case.kind for case in cases), Counter()
    wordings = [case.wording for case in cases]
    for training_rows, held_out_rows in GroupKFold(FOLD_COUNT).split(wordings, groups=wordings):
        weights = fit_weights([cases[row] for row in training_rows])
        for case in (cases[row] for row in held_out_rows):
            detections[case.kind] += sum(w * case.features[n] for n, w in weights.items()) > 0
    for kind, total in totals.items():
        print(f"{kind}: {detections[kind]} of {total} are taken for a request for a person")


async def run_fitting(arguments):
    async with directory.open_bank_pipeline(arguments) as pipeline:
        cases = await collect_cases(arguments, pipeline)
    print_cross_validation(cases)
    weights = {name: round(weight, 3) for name, weight in fit_weights(cases).items()}
    Path(str(WEIGHTS_FILE)).write_text(json.dumps(weights, indent=2) + "\n")


if __name__ == "__main__":
    parser = directory.build_parser(__doc__)
    parser.set_defaults(split="dev")
    asyncio.run(run_fitting(parser.parse_args()))
