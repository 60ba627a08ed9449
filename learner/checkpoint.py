"""The model checkpoint format: named arrays in a safetensors file, validated on read."""

import math
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray
from pydantic import BaseModel, ValidationError
from safetensors import SafetensorError, numpy

FORMAT_VERSION = 4

Arrays = dict[str, NDArray[Any]]
Document = TypeVar("Document", bound=BaseModel)


class CheckpointError(ValueError):
    """The bytes are not a model that this version can read."""


def serialize_arrays(arrays: Arrays) -> bytes:
    """Return `arrays` and the format version as safetensors bytes."""
    versioned = {"version": np.array([FORMAT_VERSION], np.int64), **arrays}
    return numpy.save({name: np.ascontiguousarray(array) for name, array in versioned.items()})


def pack_json(document: BaseModel) -> NDArray[np.uint8]:
    """Return `document` as an array that `CheckpointReader.read_json` reads."""
    return np.frombuffer(document.model_dump_json().encode(), np.uint8)


class CheckpointReader:
    def __init__(self, data: bytes) -> None:
        try:
            self._arrays = numpy.load(data)
        except (SafetensorError, KeyError, ValueError) as error:
            raise CheckpointError(f"not a saved model: {error}") from error
        self.version = self.read_count("version")
        if not 1 <= self.version <= FORMAT_VERSION:
            raise CheckpointError(
                f"the model has format {self.version}; this reads formats 1 to {FORMAT_VERSION}"
            )

    def update_arrays(self, arrays: Arrays) -> None:
        self._arrays |= arrays

    def read_array(
        self,
        name: str,
        dtype: DTypeLike,
        shape: tuple[int | None, ...],
        low: float = -math.inf,
        high: float = math.inf,
    ) -> NDArray[Any]:
        """Return a copy of array `name`, validated for `dtype`, `shape` and finite values from
        `low` to `high`. None in `shape` matches any length. Raises CheckpointError otherwise.
        """
        array = self._arrays.get(name)
        if array is None:
            raise CheckpointError(f"the model lacks {name!r}")
        shape_matches = array.ndim == len(shape) and all(
            expected in (None, length) for expected, length in zip(shape, array.shape, strict=True)
        )
        if array.dtype != dtype or not shape_matches:
            raise CheckpointError(f"the model's {name!r} has the wrong type or shape")
        if array.size and not (
            np.isfinite(array).all() and low <= array.min().item() and array.max().item() <= high
        ):
            raise CheckpointError(f"the model's {name!r} is out of range")
        return array.copy()

    def read_json(self, name: str, document_type: type[Document]) -> Document:
        data = self.read_array(name, np.uint8, (None,)).tobytes()
        try:
            return document_type.model_validate_json(data)
        except ValidationError as error:
            message = error.errors()[0]["msg"]
            raise CheckpointError(f"the model's {name!r} is damaged: {message}") from None

    def read_count(self, name: str) -> int:
        return int(self.read_array(name, np.int64, (1,), 0, 2**60)[0])
