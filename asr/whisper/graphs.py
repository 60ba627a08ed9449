"""Whisper's decoder as ONNX graphs that take one step at a time.

CTranslate2 runs its whole search in one call, with no way to add a language model, and needs a
second pass for word times. These graphs leave the search to `asr.whisper.search`.
"""

from pathlib import Path

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto

from callrouter.asr.onnx_graph import GraphBuilder

CheckpointWeights = dict[str, NDArray[np.float32]]

HEAD_SIZE = 64
"""The same in every size of Whisper."""

_QUANTIZATION_BLOCK_SIZE = 128
"""Weights, and activations at run time, are scaled to 8 bits in blocks of this many."""


def write_memory_graph(weights: CheckpointWeights, layers: int, path: Path) -> None:
    """Write to `path` the graph from `encoded` audio to cross-attention keys and values."""
    graph = _DecoderGraphBuilder(weights)
    encoded = graph.add_input("encoded", TensorProto.FLOAT, 2)
    for layer in range(layers):
        name = f"decoder.layers.{layer}.encoder_attn"
        keys, values = graph.project_keys_and_values(encoded, name)
        graph.add_output(f"audio_keys{layer}", keys, 3)
        graph.add_output(f"audio_values{layer}", values, 3)
    onnx.save(graph.build_model(), path)


def write_step_graph(
    weights: CheckpointWeights, layers: int, alignment_heads: list[list[int]], path: Path
) -> None:
    """Write to `path` the graph from new `tokens` to next-token scores and cross-attention.

    All hypotheses share one key-value cache, and `mask` [new, cached + new] restricts each token to
    its ancestors. A beam step therefore costs one pass over the weights.
    """
    graph = _DecoderGraphBuilder(weights)
    tokens, positions = (
        graph.add_input(name, TensorProto.INT64, 1) for name in ("tokens", "positions")
    )
    mask = graph.add_input("mask", TensorProto.FLOAT, 2)
    state = graph.add_node(
        "Add",
        graph.add_embedding(tokens, "embed_tokens"),
        graph.add_embedding(positions, "embed_positions"),
    )
    alignment_attention = []
    for layer in range(layers):
        name = f"decoder.layers.{layer}"
        past_keys, past_values, audio_keys, audio_values = (
            graph.add_input(f"{kind}{layer}", TensorProto.FLOAT, 3)
            for kind in ("keys", "values", "audio_keys", "audio_values")
        )
        normed = graph.add_layer_norm(state, f"{name}.self_attn_layer_norm")
        keys, values = graph.project_keys_and_values(normed, f"{name}.self_attn")
        keys = graph.add_node("Concat", past_keys, keys, axis=1)
        values = graph.add_node("Concat", past_values, values, axis=2)
        graph.add_output(f"next_keys{layer}", keys, 3)
        graph.add_output(f"next_values{layer}", values, 3)
        context, _ = graph.add_attention(normed, keys, values, f"{name}.self_attn", mask)
        state = graph.add_node("Add", state, context)

        normed = graph.add_layer_norm(state, f"{name}.encoder_attn_layer_norm")
        context, attention = graph.add_attention(
            normed, audio_keys, audio_values, f"{name}.encoder_attn"
        )
        state = graph.add_node("Add", state, context)
        if heads := [head for head_layer, head in alignment_heads if head_layer == layer]:
            alignment_attention.append(graph.add_node("Gather", attention, np.array(heads)))

        hidden = graph.add_linear(
            graph.add_layer_norm(state, f"{name}.final_layer_norm"), f"{name}.fc1"
        )
        state = graph.add_node(
            "Add", state, graph.add_linear(graph.add_node("Gelu", hidden), f"{name}.fc2")
        )

    logits = graph.add_linear(
        graph.add_layer_norm(state, "decoder.layer_norm"), "decoder.embed_tokens"
    )
    graph.add_output("scores", graph.add_node("LogSoftmax", logits), 2)
    stacked = graph.add_node("Concat", *alignment_attention, axis=0)
    graph.add_output(
        "attention", graph.add_node("ReduceMean", stacked, np.array([0]), keepdims=0), 2
    )
    onnx.save(graph.build_model(), path)


class _DecoderGraphBuilder(GraphBuilder):
    def __init__(self, weights: CheckpointWeights) -> None:
        super().__init__("whisper")
        self._weights = weights

    def add_embedding(self, indices: str, name: str) -> str:
        table = self._weights[f"decoder.{name}.weight"].astype(np.float16)
        return self.add_node("Cast", self.add_node("Gather", table, indices), to=TensorProto.FLOAT)

    def add_layer_norm(self, tensor: str, name: str) -> str:
        scale, shift = self._weights[f"{name}.weight"], self._weights[f"{name}.bias"]
        return self.add_node("LayerNormalization", tensor, scale, shift)

    def add_linear(self, tensor: str, name: str) -> str:
        matrix = self._weights[f"{name}.weight"]
        outputs, inputs = matrix.shape
        blocks = matrix.reshape(outputs, -1, _QUANTIZATION_BLOCK_SIZE)
        scales = np.abs(blocks).max(axis=2, keepdims=True, initial=1e-12) / 127
        codes = (np.rint(blocks / scales) + 128).astype(np.uint8)
        product = self.add_node(
            "MatMulNBits",
            tensor,
            codes,
            scales.ravel(),
            domain="com.microsoft",
            K=inputs,
            N=outputs,
            bits=8,
            block_size=_QUANTIZATION_BLOCK_SIZE,
            accuracy_level=4,  # multiply in 8 bits too
        )
        bias = self._weights.get(f"{name}.bias")
        return product if bias is None else self.add_node("Add", product, bias)

    def project_keys_and_values(self, tensor: str, name: str) -> tuple[str, str]:
        """Keys as [heads, rows, size] and values as [heads, size, rows]."""
        keys = self._split_heads(self.add_linear(tensor, f"{name}.k_proj"), [1, 0, 2])
        return keys, self._split_heads(self.add_linear(tensor, f"{name}.v_proj"), [1, 2, 0])

    def add_attention(
        self, tensor: str, keys: str, values: str, name: str, mask: str | None = None
    ) -> tuple[str, str]:
        """Return the attention output, and the attention weights as [heads, rows, keys]."""
        scale = np.array(HEAD_SIZE**-0.5, np.float32)
        queries = self.add_node("Mul", self.add_linear(tensor, f"{name}.q_proj"), scale)
        # The large matrices stand on the left, since ONNX Runtime repacks the right at each call.
        scores = self.add_node("MatMul", keys, self._split_heads(queries, [1, 2, 0]))
        scores = self.add_node("Transpose", scores, perm=[0, 2, 1])
        attention = self.add_node("Softmax", self.add_node("Add", scores, mask) if mask else scores)
        context = self.add_node(
            "MatMul", values, self.add_node("Transpose", attention, perm=[0, 2, 1])
        )
        context = self.add_node("Transpose", context, perm=[2, 0, 1])
        joined = self.add_node("Reshape", context, np.array([0, -1]))
        return self.add_linear(joined, f"{name}.out_proj"), attention

    def _split_heads(self, tensor: str, order: list[int]) -> str:
        split = self.add_node("Reshape", tensor, np.array([0, -1, HEAD_SIZE]))
        return self.add_node("Transpose", split, perm=order)
