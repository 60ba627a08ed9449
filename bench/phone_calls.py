"""Loaders for `DATA/phone-calls`, and the one definition of its speaker split.

Speakers are sorted by number and assigned alternately to `dev` and `test`. Tune on `dev` only.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from bench.nlu_data import read_rows
from callrouter.service.importers import Row, read_path
from callrouter.service.pipeline.pipeline import Recording

Split = Literal["dev", "test"]

_LABEL_COLUMNS = {
    "calls.csv": "destination",
    "answers.csv": "answer",
    "closings.csv": "answer",
    "numbers.csv": "digits",
}


@dataclass(frozen=True)
class CallerTurn:
    audio_path: Path
    label: str
    """The destination, the answer (`yes` or `no`) or the digits."""
    transcript: str
    """The human reference. It must never enter a language model or a word list."""
    speaker: int

    def read_recording(self) -> Recording:
        return Recording(self.audio_path.read_bytes(), filename=self.audio_path.name)


def get_speakers(data_directory: Path, split: Split) -> list[int]:
    """Return the speakers of `split`, which are the same for all four files."""
    speakers = {
        turn.speaker for name in _LABEL_COLUMNS for turn in _read_turns(data_directory, name)
    }
    return sorted(speakers)[{"dev": 0, "test": 1}[split] :: 2]


def load_calls(data_directory: Path, split: Split) -> list[CallerTurn]:
    """Return the opening requests of `split`."""
    return _load_split(data_directory, "calls.csv", split)


def load_answers(data_directory: Path, split: Split) -> list[CallerTurn]:
    """Return the yes and no answers of `split`."""
    return _load_split(data_directory, "answers.csv", split)


def load_closings(data_directory: Path, split: Split) -> list[CallerTurn]:
    """Return the replies to "anything else?" of `split`."""
    return _load_split(data_directory, "closings.csv", split)


def load_numbers(data_directory: Path, split: Split) -> list[CallerTurn]:
    """Return the ten-digit numbers of `split`."""
    return _load_split(data_directory, "numbers.csv", split)


def load_examples(data_directory: Path) -> list[Row]:
    """Return the typed examples of the bank's router."""
    return read_path(data_directory / "phone-calls" / "examples.csv").rows


def _load_split(data_directory: Path, filename: str, split: Split) -> list[CallerTurn]:
    speakers = get_speakers(data_directory, split)
    return [turn for turn in _read_turns(data_directory, filename) if turn.speaker in speakers]


def _read_turns(data_directory: Path, filename: str) -> list[CallerTurn]:
    directory, label_column = data_directory / "phone-calls", _LABEL_COLUMNS[filename]
    return [
        CallerTurn(directory / row["audio"], row[label_column], row["text"], int(row["speaker"]))
        for row in read_rows(directory / filename)
    ]
