"""Vowpal Wabbit under the paper's protocol with yes/no feedback (k=1), as whole / last 2,000.

    python -m bench.vowpal DATA banking77

It gets the default learner's sentence vectors (v), the paper's n-grams (n), or both. Each mode's
settings are searched one at a time on the start of a sequence that is then scored, which favours
it. `csoaa` is greedy and is told the cost of its one offer. The others are contextual bandits,
which draw their offer from the destinations known so far.
"""

from pathlib import Path

import numpy as np
import typer
from vowpalwabbit import Workspace  # type: ignore[import-untyped]

from bench.learning_data import format_percent, load_dataset, print_row, shuffle_calls
from callrouter.learner.features import extract_ngram_features, hash_features
from callrouter.learner.replay import TAIL_SIZE, LabelledUtterance

VowpalSettings = dict[str, str]
VowpalExample = tuple[dict[str, str], int]

# The alternatives for each setting. The search starts from the first of each.
_COMMON = {
    "costs": ["-1 0", "0 1", "-1 1"],
    "steps": [
        *(f"--sgd --power_t 0 -l {rate}" for rate in (0.3, 0.1, 0.6)),
        *(f"--adaptive -l {rate}" for rate in (0.03, 0.1)),
        "--adaptive --normalized --invariant",
    ],
    "constant": ["--noconstant", ""],
    "features": ["v", "vn", "n"],
}
MODES = {
    "csoaa": ["--csoaa {K}"],
    "epsilon-greedy": [
        *(f"--cb_explore {{K}} --epsilon {epsilon}" for epsilon in (0.02, 0, 0.1)),
        "--cb_explore {K} --epsilon 0.02 --cb_type dr",
        "--cb_explore {K} --epsilon 0 --cb_type dm --cb_force_legacy",
    ],
    "softmax": [f"--cb_explore {{K}} --softmax --lambda {sharp}" for sharp in (50, 15, 200)],
    "SquareCB": [f"--cb_explore {{K}} --squarecb --gamma_scale {g}" for g in (1000, 100, 10000)],
    "bagging": [f"--cb_explore {{K}} --bag 2 {greedy}" for greedy in ("--greedify", "")],
}


def build_examples(calls: list[LabelledUtterance]) -> list[VowpalExample]:
    """Features in Vowpal Wabbit's text form, with destinations numbered as they appear."""
    class_indices: dict[str, int] = {}
    rows = []
    for utterance, destination in calls:
        assert utterance.vector is not None
        vector, counts = utterance.vector.tolist(), extract_ngram_features(utterance)
        length = np.linalg.norm(list(counts.values()))
        grams = zip(hash_features(counts).tolist(), counts.values(), strict=True)
        # Named, not numbered: the bandit modes make consecutive numbers collide across actions.
        features = {
            "v": "|v " + " ".join(f"v{i}:{x:.4f}" for i, x in enumerate(vector)),
            "n": "|n " + " ".join(f"g{gram}:{count / length:.3f}" for gram, count in grams),
        }
        rows.append((features, class_indices.setdefault(destination, len(class_indices))))
    return rows


def simulate_calls(rows: list[VowpalExample], settings: VowpalSettings) -> list[bool]:
    mode = settings["mode"].format(K=max(number for _, number in rows) + 1)
    workspace = Workspace(f"{mode} {settings['steps']} {settings['constant']} -b 23 --quiet")
    reward, penalty = settings["costs"].split()
    rng, known_class_count, outcomes = np.random.default_rng(0), 0, []
    for features, expected in rows:
        text = " ".join(features[namespace] for namespace in settings["features"])
        probability = 1.0
        if expected == known_class_count:
            offer = expected
        elif "csoaa" in mode:
            offer = (
                workspace.predict(" ".join(map(str, range(1, known_class_count + 1))) + " " + text)
                - 1
            )
        else:
            probabilities = np.array(workspace.predict(text)[:known_class_count]) + 1e-12
            probabilities /= probabilities.sum()
            offer = int(rng.choice(known_class_count, p=probabilities))
            probability = probabilities[offer]
        outcomes.append(offer == expected != known_class_count)
        known_class_count += expected == known_class_count
        label = f"{offer + 1}:{reward if offer == expected else penalty}"
        workspace.learn(f"{label} {text}" if "csoaa" in mode else f"{label}:{probability} {text}")
    workspace.finish()
    return outcomes


def tune_settings(rows: list[VowpalExample], modes: list[str]) -> VowpalSettings:
    choices = _COMMON | {"mode": modes}
    best = {setting: values[0] for setting, values in choices.items()}
    best_score = sum(simulate_calls(rows, best))
    for setting, values in choices.items():
        for value in values[1:]:
            if (score := sum(simulate_calls(rows, best | {setting: value}))) > best_score:
                best, best_score = best | {setting: value}, score
    return best


def main(data: Path, name: str, orders: int = 5, search: int = 4000) -> None:
    sequences = [
        build_examples(shuffle_calls(load_dataset(data, name), order)) for order in range(orders)
    ]
    print_row(["mode", name, "features", "costs of yes and no", "options"], header=True)
    for mode, alternatives in MODES.items():
        best = tune_settings(sequences[0][:search], alternatives)
        outcomes = np.array([simulate_calls(rows, best) for rows in sequences])
        metrics = format_percent(outcomes.mean(), outcomes[:, -TAIL_SIZE:].mean())
        options = " ".join([best["mode"], best["steps"], best["constant"]]).strip()
        print_row([mode, metrics, best["features"], best["costs"], f"`{options}`"])


if __name__ == "__main__":
    typer.run(main)
