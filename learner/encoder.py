"""The sentence encoder, which maps words to a unit-length embedding."""

import os
from collections.abc import Callable, Sequence
from hashlib import file_digest, sha256
from pathlib import Path

import numpy as np
import onnxruntime
from filelock import FileLock
from huggingface_hub import cached_assets_path, hf_hub_download, try_to_load_from_cache
from huggingface_hub.errors import RemoteEntryNotFoundError
from tokenizers import Tokenizer, Truncation

from callrouter.learner.trial import Vector

DEFAULT_ENCODER = "Xenova/all-MiniLM-L6-v2"
MULTILINGUAL_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
RERANKING_ENCODER = "sentence-transformers/all-mpnet-base-v2"
REVISIONS = {
    DEFAULT_ENCODER: "751bff37182d3f1213fa05d7196b954e230abad9",
    MULTILINGUAL_ENCODER: "e8f8c211226b894fcb81acc59f3b34ba3efd5f42",
    RERANKING_ENCODER: "e8c3b32edf5434bc2275fc9bab85f82640a19130",
}
"""Hugging Face commits. Any other encoder is downloaded from its main branch."""
MAX_TOKENS = 256

_ONNX_FILES = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model_quantized.onnx", "model.onnx")
_WEIGHTS_FILE = "model.safetensors"
_SUFFIXES = ("s", "ed", "ing")


class EncoderError(Exception):
    """The encoder could not be found, downloaded or loaded."""


class Encoder:
    """A mean-pooled transformer, loaded from a directory or a Hugging Face repository.

    Inference runs on the calling thread, and instances are thread-safe.
    """

    def __init__(self, name: str = DEFAULT_ENCODER) -> None:
        self.name = name
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        try:
            tokenizer = Tokenizer.from_file(_find_model_file(name, ["tokenizer.json"]))
            tokenizer.padding, tokenizer.truncation = None, Truncation(MAX_TOKENS)
            self._tokenizer = tokenizer.compile()
            self._session = onnxruntime.InferenceSession(
                _resolve_onnx_path(name), options, providers=["CPUExecutionProvider"]
            )
            self._inputs = [node.name for node in self._session.get_inputs()]
            self.encode(["hello"])
        except Exception as error:  # ONNX Runtime and tokenizers raise nothing narrower.
            raise EncoderError(f"cannot load the sentence encoder {name!r}: {error}") from error

    def encode(self, words: Sequence[str]) -> Vector:
        """Return the unit-length sentence embedding of `words`."""
        # Never batched: dynamic quantization scales by the whole batch, so an embedding would
        # depend on the other sentences.
        ids = np.array([self._tokenizer.encode(" ".join(words)).ids], np.int64)
        inputs = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
        }
        tokens = self._session.run(None, {name: inputs[name] for name in self._inputs})[0][0]
        total = tokens.sum(axis=0)
        return np.asarray(total / np.linalg.norm(total), np.float32)

    def encode_cached(self, sentences: Sequence[Sequence[str]]) -> Vector:
        """Return one embedding for each of `sentences`, from a disk cache if that is writable.

        This is for the package's own sentences, which every process needs, and not for user data.
        """

        def encode_sentences() -> Vector:
            return np.array([self.encode(words) for words in sentences])

        # The first embedding identifies the weights, and the arithmetic of this processor.
        key = sha256(repr(sentences).encode() + self.encode(sentences[0]).tobytes()).hexdigest()
        try:
            path = _build_cached_file(f"{key[:16]}.f32", lambda: encode_sentences().tobytes())
            return np.fromfile(path, np.float32).reshape(len(sentences), -1)
        except OSError:
            return encode_sentences()

    def compute_checksum(self) -> str:
        """Return the SHA-256 of the weights as they were published, before any conversion."""
        with Path(_find_weights_file(self.name)).open("rb") as file:
            return file_digest(file, "sha256").hexdigest()

    def get_token_ids(self, word: str) -> list[int]:
        """Return the ids of the subword tokens in `word`. Frequent tokens have low ids."""
        return list(self._tokenizer.encode(word, add_special_tokens=False).ids)

    def count_tokens(self, word: str) -> int:
        """Return the number of subword tokens in `word`. A common word has one."""
        return len(self.get_token_ids(word))

    def is_common_word(self, word: str) -> bool:
        """Return whether `word` is a single token, with or without an English suffix."""
        stems = [word.removesuffix(suffix) for suffix in _SUFFIXES]
        return any(
            self.count_tokens(form) == 1 for form in {word, *(s for s in stems if len(s) > 3)}
        )


def _find_weights_file(name: str) -> str:
    # The 8-bit conversion of these models is a quarter of the size of their published ONNX files.
    is_converted = name in (MULTILINGUAL_ENCODER, RERANKING_ENCODER)
    return _find_model_file(
        name, [_WEIGHTS_FILE] if is_converted else [*_ONNX_FILES, _WEIGHTS_FILE]
    )


def _resolve_onnx_path(name: str) -> str:
    """Return the ONNX path of model `name`, converting and caching safetensors if necessary."""
    model_file = _find_weights_file(name)
    if not model_file.endswith(_WEIGHTS_FILE):
        return model_file
    weights = Path(model_file).resolve()
    key = sha256(f"{weights} {weights.stat().st_size}".encode())
    if Path(name).is_dir():  # A downloaded file's path holds its hash, but these may be replaced.
        key.update(str(weights.stat().st_mtime_ns).encode())

    def convert_weights() -> bytes:
        # Importing ONNX is slow, and seldom needed.
        from callrouter.learner.onnx_conversion import convert_bert_to_onnx

        config = Path(_find_model_file(name, ["config.json"]))
        return bytes(convert_bert_to_onnx(config, weights).SerializeToString())

    return str(_build_cached_file(f"{key.hexdigest()[:16]}.onnx", convert_weights))


def _build_cached_file(file_name: str, build: Callable[[], bytes]) -> Path:
    """Return the path of `file_name` in the cache. On a miss, atomically write `build()` to it."""
    path = cached_assets_path("callrouter", "encoders", "v1") / file_name
    if not path.exists():
        with FileLock(path.with_suffix(".lock")):
            if not path.exists():
                partial = path.with_suffix(".partial")
                with partial.open("wb") as file:
                    file.write(build())
                    file.flush()
                    os.fsync(file.fileno())
                partial.rename(path)
    return path


def _find_model_file(name: str, candidates: Sequence[str]) -> str:
    """Return the path of the first of `candidates` in model `name`, downloading it if uncached."""
    if Path(name).is_dir():
        for file in candidates:
            if (path := Path(name, file)).is_file():
                return str(path)
    else:
        revision = REVISIONS.get(name)
        for file in candidates:
            if isinstance(cached := try_to_load_from_cache(name, file, revision=revision), str):
                return cached
        for file in candidates:
            try:
                return hf_hub_download(name, file, revision=revision)
            except RemoteEntryNotFoundError:
                continue
    raise FileNotFoundError(f"it has no {' or '.join(candidates)}")
