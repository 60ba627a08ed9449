"""Kaldi's binary and configuration formats. Binary values follow tokens such as <Dim>."""

import struct
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from callrouter.asr.kaldi.arrays import FloatArray
from callrouter.asr.kaldi.fst import UnsupportedModel


class KaldiReader:
    def __init__(self, data: bytes) -> None:
        self._data = data
        self._offset = 0

    def seek_token(self, token: str) -> "KaldiReader":
        """Advance past the next occurrence of `token` and return this reader."""
        self._offset = self._data.find(f"{token} ".encode(), self._offset)
        if self._offset < 0:
            raise UnsupportedModel(f"it lacks the field {token}")
        self._offset += len(token) + 1
        return self

    def read_integer(self) -> int:
        return int(self._read_values("u1,<i4", 1)["f1"][0])

    def read_integers(self) -> list[int]:
        return [int(value) for value in self._read_values("<i4", self.read_integer())]

    def read_float(self) -> float:
        return float(self._read_values(f"<f{self._read_values('u1', 1)[0]}", 1)[0])

    def read_array(self) -> FloatArray:
        """Read a vector, a matrix or a packed symmetric matrix."""
        precision, kind, _ = self._read_values("S1", 3)
        if precision not in (b"F", b"D") or kind not in (b"V", b"M", b"P"):
            raise UnsupportedModel("it has a compressed or textual matrix")
        dtype, rows = "<f4" if precision == b"F" else "<f8", self.read_integer()
        if kind == b"V":
            return self._read_values(dtype, rows)
        if kind == b"M":
            columns = self.read_integer()
            return self._read_values(dtype, rows * columns).reshape(rows, columns)
        matrix, lower = np.zeros((rows, rows)), np.tri(rows, dtype=bool)
        matrix[lower] = matrix.T[lower] = self._read_values(dtype, rows * (rows + 1) // 2)
        return matrix

    def _read_values(self, dtype: str, count: int) -> np.ndarray:
        values = np.frombuffer(self._data, dtype, count, self._offset).copy()
        self._offset += values.nbytes
        return values


def read_matrix(path: Path) -> FloatArray:
    """Return the matrix at `path`, in Kaldi's binary or text format."""
    data = path.read_bytes()
    if data.startswith(b"\0B"):
        return KaldiReader(data[2:]).read_array()
    return np.loadtxt(data.decode().strip("[] \n").splitlines(), ndmin=2)


def read_settings(path: Path, defaults: Mapping[str, str] | None = None) -> dict[str, str]:
    """Return the options in `path`. If `defaults` is given, options not in it are rejected."""
    lines = (line.partition("#")[0].strip() for line in path.read_text().splitlines())
    pairs = (line.removeprefix("--").partition("=") for line in lines if line)
    settings = {name.replace("_", "-"): value for name, _, value in pairs}
    if defaults is not None and (unknown := settings.keys() - defaults.keys()):
        raise UnsupportedModel(f"its {path.name} sets {min(unknown)}")
    return {**(defaults or {}), **settings}


def encode_integer(value: int) -> bytes:
    return struct.pack("<Bi", 4, value)


def encode_array(array: FloatArray) -> bytes:
    kind = b"FV " if array.ndim == 1 else b"FM "
    return kind + b"".join(map(encode_integer, array.shape)) + array.astype("<f4").tobytes()
