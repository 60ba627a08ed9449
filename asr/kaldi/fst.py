"""OpenFst's binary files, as arrays.

Vosk's graphs are of the `olabel_lookahead` and `ngram` types, and Vosk bundles its own OpenFst,
beside which a second copy cannot be loaded.
"""

import struct
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from callrouter.asr.kaldi.arrays import FloatArray, IntArray
from callrouter.asr.kaldi.ngrams import BOUNDARY, NgramModel, NgramTable

MAGIC = 0x7EB2FDD6
HEADER = "<iiQqqq"  # version, flags, properties, start, states, arcs
HAS_INPUT_SYMBOLS, HAS_OUTPUT_SYMBOLS = 1, 2
UNALIGNED = 2
"""The file version of a `const` FST without padding between its arrays."""
EXPANDED = 1
"""The only property bit that an FST must set."""
STATE = np.dtype(
    [("final", "<f4"), ("first", "<i4"), ("arcs", "<i4"), ("no_input", "<i4"), ("no_output", "<i4")]
)
ARC = np.dtype([("input", "<i4"), ("output", "<i4"), ("cost", "<f4"), ("target", "<i4")])


class UnsupportedModel(Exception):
    """No graph can be compiled from this model, although Vosk may be able to run it."""


@dataclass(frozen=True)
class Fst:
    states: NDArray[np.void]
    arcs: NDArray[np.void]
    start: int


class _FstReader:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._data = path.read_bytes()
        self._offset = 0

    def read_struct(self, layout: str) -> tuple[int, ...]:
        values = struct.unpack_from(layout, self._data, self._offset)
        self._offset += struct.calcsize(layout)
        return values

    def read_array(self, dtype: DTypeLike, count: int) -> NDArray[Any]:
        array = np.frombuffer(self._data, dtype, count, self._offset)
        self._offset += array.nbytes
        return array

    def read_bits(self, count: int) -> NDArray[np.bool_]:
        packed = self.read_array(np.uint8, -(-count // 64) * 8)
        return np.unpackbits(packed, count=count, bitorder="little").view(bool)

    def read_string(self) -> str:
        (length,) = self.read_struct("<i")
        self._offset += length
        return self._data[self._offset - length : self._offset].decode()

    def read_header(self, kind: str) -> tuple[int, ...]:
        if self.read_struct("<i") != (MAGIC,) or (self.read_string(), self.read_string()) != (
            kind,
            "standard",
        ):
            raise UnsupportedModel(f"its {self._path.name} is not of the type {kind}")
        return self.read_struct(HEADER)

    def read_symbols(self) -> dict[int, str]:
        self.read_struct("<i")
        self.read_string()
        _, count = self.read_struct("<qq")
        return {
            key: text
            for text, (key,) in ((self.read_string(), self.read_struct("<q")) for _ in range(count))
        }


def read_lookahead(path: Path) -> Fst:
    """Return the FST in the `olabel_lookahead` file at `path`."""
    reader = _FstReader(path)
    reader.read_header("olabel_lookahead")
    reader.read_struct("<i")
    version, *_, start, states, arcs = reader.read_header("const")
    if version != UNALIGNED:
        raise UnsupportedModel(f"its {path.name} is stored with padding")
    return Fst(reader.read_array(STATE, states), reader.read_array(ARC, arcs), start)


def read_ngram(path: Path, order: int, reserved_count: int = 0) -> tuple[NgramModel, list[str]]:
    """Return the language model at `path` up to `order`, and its words by label.

    `reserved_count` empty labels are appended. The states form a tree, stored level by level in
    unary (LOUDS), in which each child extends its parent's history by one older word.
    """
    reader = _FstReader(path)
    _, flags, *_ = reader.read_header("ngram")
    if not flags & HAS_OUTPUT_SYMBOLS:
        raise UnsupportedModel(f"its {path.name} does not name its words")
    if flags & HAS_INPUT_SYMBOLS:
        reader.read_symbols()
    symbols = reader.read_symbols()
    radix = max(symbols) + 1 + reserved_count
    states, futures, finals = reader.read_struct("<QQQ")
    parent = _decode_unary_states(reader.read_bits(2 * states + 1))
    future_state = _decode_unary_states(reader.read_bits(futures + states + 1))
    final_state = np.flatnonzero(reader.read_bits(states))
    oldest_word = reader.read_array("<i4", states + 1).astype(np.int64)
    future_word = reader.read_array("<i4", futures)
    reader.read_array("<f4", states + 1)  # back-off weights follow from the probabilities
    state = np.concatenate([final_state, future_state])
    word = np.concatenate([np.full(finals, BOUNDARY), future_word])
    probability = np.exp(-reader.read_array("<f4", finals + futures).astype(float))

    levels = []
    history = np.zeros(states, np.int64)
    at_depth = parent < 0
    for depth in range(order):
        indices = np.flatnonzero(at_depth[state])
        keys, first = np.unique(history[state[indices]] * radix + word[indices], return_index=True)
        levels.append(NgramTable(keys, probability[indices[first]]))
        at_depth = at_depth[parent] & (parent >= 0)
        history[at_depth] = oldest_word[:-1][at_depth] * radix**depth + history[parent[at_depth]]
    return NgramModel(radix, levels), [symbols.get(label, "") for label in range(radix)]


def _decode_unary_states(bits: NDArray[np.bool_]) -> IntArray:
    """Return the state of each set bit in `bits`. A clear bit starts the next state's run."""
    ones = np.flatnonzero(bits)
    return ones - np.arange(len(ones)) - 1


def write_const(
    path: Path, source: IntArray, arcs: NDArray[np.void], finals: FloatArray, start: int
) -> None:
    """Write a `const` FST to `path`. `source` is each arc's state; `finals` are final costs."""
    count = len(finals)
    states = np.zeros(count, STATE)
    states["final"] = finals
    states["arcs"] = np.bincount(source, minlength=count)
    states["first"] = np.cumsum(states["arcs"]) - states["arcs"]
    states["no_input"] = np.bincount(source[arcs["input"] == 0], minlength=count)
    states["no_output"] = np.bincount(source[arcs["output"] == 0], minlength=count)
    with path.open("wb") as file:
        file.write(struct.pack("<ii5si8s", MAGIC, 5, b"const", 8, b"standard"))
        file.write(struct.pack(HEADER, UNALIGNED, 0, EXPANDED, start, count, len(arcs)))
        states.tofile(file)
        arcs.take(np.argsort(source, kind="stable")).tofile(file)
