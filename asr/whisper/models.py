"""Finds Whisper models, and converts them at first use."""

import json
import re
import zlib
from pathlib import Path

from callrouter.asr.cache import (
    MODEL_NAME_PATTERN,
    ModelError,
    ModelUnreachable,
    get_cached_model,
    hash_files,
)
from callrouter.asr.recognition import RecognizerSpec

DEFAULT_WHISPER = "openai/whisper-base"
REVISIONS = {DEFAULT_WHISPER: "e37978b90ca9030d5170a5c07aadb050351a65bb"}
"""Hugging Face commits. Any other model is downloaded from its main branch."""
_CHECKSUM_FILE = "checkpoint.sha256"


def find_whisper_model(
    name: str | None, language: str = "en", site: str | None = None
) -> RecognizerSpec:
    """Return the spec of model `name`, after checking that it supports `language`.

    `name` is a Hugging Face id, or a directory with a checkpoint or a converted model. `site` is
    unused: Hugging Face's client has its own mirror setting, `HF_ENDPOINT`.
    """
    name = name or DEFAULT_WHISPER
    directory = Path(name).expanduser()
    if (weights := directory / "model.safetensors").is_file():
        checksum = zlib.crc32(f"{weights.resolve()} {weights.stat().st_mtime_ns}".encode())
        label = f"{directory.resolve().name.lstrip('.')}-{checksum:08x}"
        directory = get_cached_model(
            "whisper",
            label,
            lambda temporary_directory: _convert_model(weights.parent, temporary_directory),
        )
    elif directory.is_dir():
        if not all(
            (directory / file).is_file() for file in ("model.bin", "memory.onnx", "step.onnx")
        ):
            raise ModelError(
                f"{name} is not a Whisper model: it must hold a Hugging Face checkpoint with "
                "model.safetensors, or a converted model copied from the cache."
            )
    elif re.fullmatch(f"{MODEL_NAME_PATTERN}/{MODEL_NAME_PATTERN}", name):
        directory = get_cached_model(
            "whisper", name, lambda temporary_directory: _download_model(name, temporary_directory)
        )
    else:
        raise ModelError(
            f"{name} is neither a directory nor a model name such as {DEFAULT_WHISPER}."
        )
    _check_language(directory, name, language)
    return RecognizerSpec("whisper", str(directory.absolute()), language)


def compute_fingerprint(directory: Path) -> str:
    return directory.name


def read_checksum(directory: Path) -> str | None:
    """Return the checksum of the checkpoint that was converted into `directory`, if recorded."""
    path = directory / _CHECKSUM_FILE
    return path.read_text() if path.exists() else None


def _download_model(name: str, temporary_directory: Path) -> Path:
    # Imported late, because a cached start needs neither.
    from huggingface_hub import errors, hf_hub_download

    from callrouter.asr.whisper.convert import CHECKPOINT_FILES

    checkpoint = temporary_directory / "checkpoint"
    try:
        for file in CHECKPOINT_FILES:
            hf_hub_download(name, file, revision=REVISIONS.get(name), local_dir=checkpoint)
    except (errors.LocalEntryNotFoundError, errors.OfflineModeIsEnabled) as error:
        raise ModelUnreachable(f"Cannot reach Hugging Face for {name}.") from error
    except Exception as error:  # the hub passes on the errors of whichever transport it uses
        raise ModelError(f"Cannot download {name} from Hugging Face: {error}") from error
    return _convert_model(checkpoint, temporary_directory)


def _convert_model(checkpoint: Path, temporary_directory: Path) -> Path:
    from safetensors import SafetensorError

    from callrouter.asr.whisper.convert import CHECKPOINT_FILES, convert_checkpoint

    if missing := [file for file in CHECKPOINT_FILES if not (checkpoint / file).is_file()]:
        raise ModelError(f"The Whisper checkpoint {checkpoint} lacks {', '.join(missing)}.")
    directory = temporary_directory / "converted"
    directory.mkdir()
    try:
        convert_checkpoint(checkpoint, directory)
    except (KeyError, ValueError, TypeError, SafetensorError) as error:
        raise ModelError(f"The checkpoint is not a usable Whisper model: {error!r}.") from error
    checksum = hash_files(checkpoint / file for file in CHECKPOINT_FILES)
    (directory / _CHECKSUM_FILE).write_text(checksum)
    return directory


def _check_language(directory: Path, name: str, language: str) -> None:
    try:
        tokens = json.loads((directory / "tokenizer.json").read_bytes())["added_tokens"]
    except (OSError, ValueError, KeyError) as error:
        raise ModelError(f"The model in {directory} is damaged: {error!r}.") from error
    ids = {token["content"]: token["id"] for token in tokens}
    codes = [token[2:-2] for token in ids if re.fullmatch(r"<\|[a-z]{2,3}\|>", token)]
    if ids.get("<|endoftext|>") == 50_256:  # the English-only models list the others too
        codes = ["en"]
    if language not in codes:
        raise ModelError(f"{name} has no language {language!r}. It has {' '.join(sorted(codes))}.")
