"""Conversion of a Hugging Face Whisper checkpoint to CTranslate2 int8, without PyTorch."""

import json
import shutil
from pathlib import Path
from typing import Any

import numpy as np
from ctranslate2.specs import WhisperSpec
from safetensors.numpy import load_file

from callrouter.asr.whisper.graphs import CheckpointWeights, write_memory_graph, write_step_graph

CHECKPOINT_FILES = ("config.json", "generation_config.json", "tokenizer.json", "model.safetensors")


def convert_checkpoint(checkpoint: Path, directory: Path) -> None:
    """Convert `checkpoint` into `directory`, with the decoder also as ONNX graphs."""
    config = json.loads((checkpoint / "config.json").read_bytes())
    generation = json.loads((checkpoint / "generation_config.json").read_bytes())
    weights = {
        name.removeprefix("model."): array.astype(np.float32, copy=False)
        for name, array in load_file(checkpoint / "model.safetensors").items()
    }
    layers = config["decoder_layers"]
    write_memory_graph(weights, layers, directory / "memory.onnx")
    write_step_graph(weights, layers, generation["alignment_heads"], directory / "step.onnx")
    spec = WhisperSpec(
        config["encoder_layers"],
        config["encoder_attention_heads"],
        config["decoder_layers"],
        config["decoder_attention_heads"],
    )
    _fill_stack(spec.encoder, weights, "encoder")
    _fill_stack(spec.decoder, weights, "decoder")
    _fill_linear(spec.encoder.conv1, weights, "encoder.conv1")
    _fill_linear(spec.encoder.conv2, weights, "encoder.conv2")
    spec.decoder.embeddings.weight = weights["decoder.embed_tokens.weight"]
    spec.decoder.projection.weight = weights["decoder.embed_tokens.weight"]

    spec.config.suppress_ids = generation["suppress_tokens"]
    spec.config.suppress_ids_begin = generation["begin_suppress_tokens"]
    spec.config.alignment_heads = generation["alignment_heads"]
    spec.config.lang_ids = sorted(generation.get("lang_to_id", {}).values())
    spec.register_vocabulary(_read_tokens(checkpoint, config["vocab_size"]))
    spec.validate()
    spec.optimize(quantization="int8")
    spec.save(str(directory))
    shutil.copyfile(checkpoint / "tokenizer.json", directory / "tokenizer.json")


def _read_tokens(checkpoint: Path, count: int) -> list[str]:
    """Return `count` tokens in id order, appending the timestamps that older tokenizers omit."""
    tokenizer = json.loads((checkpoint / "tokenizer.json").read_bytes())
    ids = tokenizer["model"]["vocab"] | {
        token["content"]: token["id"] for token in tokenizer["added_tokens"]
    }
    tokens = sorted(ids, key=ids.__getitem__)
    return tokens + [f"<|{step * 0.02:.2f}|>" for step in range(count - len(tokens))]


def _fill_stack(spec: Any, weights: CheckpointWeights, name: str) -> None:
    spec.position_encodings.encodings = weights[f"{name}.embed_positions.weight"]
    _fill_norm(spec.layer_norm, weights, f"{name}.layer_norm")
    for index, layer in enumerate(spec.layer):
        prefix = f"{name}.layers.{index}"
        _fill_attention(layer.self_attention, weights, f"{prefix}.self_attn", ["q k v", "out"])
        if name == "decoder":
            _fill_attention(layer.attention, weights, f"{prefix}.encoder_attn", ["q", "k v", "out"])
        _fill_norm(layer.ffn.layer_norm, weights, f"{prefix}.final_layer_norm")
        _fill_linear(layer.ffn.linear_0, weights, f"{prefix}.fc1")
        _fill_linear(layer.ffn.linear_1, weights, f"{prefix}.fc2")


def _fill_attention(spec: Any, weights: CheckpointWeights, name: str, fused: list[str]) -> None:
    _fill_norm(spec.layer_norm, weights, f"{name}_layer_norm")
    for linear, parts in zip(spec.linear, fused, strict=True):
        _fill_linear(linear, weights, *(f"{name}.{part}_proj" for part in parts.split()))


def _fill_linear(spec: Any, weights: CheckpointWeights, *names: str) -> None:
    """Stack the named layers into one. Whisper's key projections have no bias."""
    matrices = [weights[f"{name}.weight"] for name in names]
    no_bias = np.zeros(len(matrices[0]), np.float32)
    spec.weight = np.concatenate(matrices)
    spec.bias = np.concatenate([weights.get(f"{name}.bias", no_bias) for name in names])


def _fill_norm(spec: Any, weights: CheckpointWeights, name: str) -> None:
    spec.gamma = weights[f"{name}.weight"]
    spec.beta = weights[f"{name}.bias"]
