"""Versioned model serialization as compressed MessagePack.

Only arrays and `@storable` dataclasses are deserialized, so loading executes no untrusted code.
"""

import dataclasses
import zlib
from typing import Any, TypeVar

import msgpack
import numpy as np

VERSION = 1

ModelT = TypeVar("ModelT")

_CLASSES_BY_NAME: dict[str, type] = {}
_STORED_NAMES = {
    "BidirectionalTrigramModel": "Usage",
    "ConceptLexicon": "Lexicon",
    "ConfidenceExperiment": "Study",
    "SemanticModel": "Semantics",
    "SparseTable": "Table",
}
"""Type tags of the stored format that differ from the class name."""


class FormatError(ValueError):
    """The bytes are not a model that this version can read."""


def storable(model_class: type[ModelT]) -> type[ModelT]:
    """Register `model_class` for deserialization.

    Its name and field order are part of the format.
    """
    _CLASSES_BY_NAME[_get_stored_name(model_class)] = model_class
    return model_class


def serialize_model(model: object) -> bytes:
    return bytes([VERSION]) + zlib.compress(msgpack.packb(model, default=_to_plain), level=1)


def deserialize_model(data: bytes, model_class: type[ModelT]) -> ModelT:
    """Return the `model_class` instance in `data`. Raises FormatError for anything else."""
    if data[:1] != bytes([VERSION]):
        raise FormatError(f"not a confidence model in format {VERSION}: train it again")
    try:
        model = msgpack.unpackb(zlib.decompress(data[1:]), object_hook=_from_plain, use_list=False)
    except (zlib.error, ValueError, KeyError, TypeError) as error:
        raise FormatError(f"the confidence model is damaged: {error}") from error
    if not isinstance(model, model_class):
        raise FormatError(f"expected a stored {model_class.__name__}, found {type(model).__name__}")
    return model


def _get_stored_name(model_class: type) -> str:
    return _STORED_NAMES.get(model_class.__name__, model_class.__name__)


def _to_plain(value: Any) -> dict[str, Any]:
    if isinstance(value, np.ndarray):
        return {"kind": "array", "fields": (value.dtype.str, value.shape, value.tobytes())}
    fields = [getattr(value, field.name) for field in dataclasses.fields(value)]
    return {"kind": _get_stored_name(type(value)), "fields": fields}


def _from_plain(plain: dict[str, Any]) -> Any:
    if plain["kind"] == "array":
        dtype, shape, content = plain["fields"]
        return np.frombuffer(content, dtype).reshape(shape)
    return _CLASSES_BY_NAME[plain["kind"]](*plain["fields"])
