"""Conversion of a BERT or MPNet safetensors checkpoint to an 8-bit ONNX model, without PyTorch."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper
from safetensors.numpy import load_file

_MICROSOFT_DOMAIN = "com.microsoft"
_MAX_QUANTIZED_WEIGHT = 63
"""Seven bits: with eight, sums of products overflow on x86 processors that lack VNNI."""
_BLOCK_SIZE, _INT8_ACCURACY_LEVEL = 128, 4
_MPNET_NAMES = {
    "attention.attn.q.": "attention.self.query.",
    "attention.attn.k.": "attention.self.key.",
    "attention.attn.v.": "attention.self.value.",
    "attention.attn.o.": "attention.output.dense.",
    "attention.LayerNorm.": "attention.output.LayerNorm.",
}
"""BERT's name for each of MPNet's weights that has another."""
_MPNET_FIRST_POSITION, _MPNET_MAX_DISTANCE = 2, 128
"""These are fixed by the architecture, and absent from its configuration file."""


def convert_bert_to_onnx(config_file: Path, weights_file: Path) -> ModelProto:
    """Return an ONNX model that maps one sentence's `input_ids` to token embeddings.

    Raises ValueError unless `config_file` describes BERT or MPNet, with GELU.
    """
    config = json.loads(config_file.read_bytes())
    builder_classes = {("bert", "gelu"): _BertGraphBuilder, ("mpnet", "gelu"): _MpnetGraphBuilder}
    if (kind := (config.get("model_type"), config.get("hidden_act"))) not in builder_classes:
        raise ValueError(f"only BERT or MPNet with GELU can be converted to ONNX, not {kind}")
    bert = builder_classes[kind](
        load_file(weights_file), config["num_attention_heads"], config["layer_norm_eps"]
    )
    state = bert.add_embeddings("input_ids")
    for layer in range(config["num_hidden_layers"]):
        state = bert.add_encoder_layer(state, f"encoder.layer.{layer}")
    graph = helper.make_graph(
        bert.nodes,
        "encoder",
        [helper.make_tensor_value_info("input_ids", TensorProto.INT64, [1, None])],
        [helper.make_tensor_value_info(state, TensorProto.FLOAT, [1, None, None])],
        bert.constants,
    )
    opsets = [helper.make_opsetid("", 20), helper.make_opsetid(_MICROSOFT_DOMAIN, 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=9)


class _BertGraphBuilder:
    """Builds the ONNX graph. Each method returns the name of its output tensor."""

    def __init__(self, weights: dict[str, NDArray[Any]], head_count: int, epsilon: float) -> None:
        self._weights = {
            self._normalize_name(name): array.astype(np.float32, copy=False)
            for name, array in weights.items()
        }
        self._head_count, self._epsilon = head_count, epsilon
        self._optional_attention_inputs: tuple[str, ...] = ()
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []

    def add_embeddings(self, ids: str) -> str:
        quantized, scales = _quantize_rows(self._weights["embeddings.word_embeddings.weight"], 127)
        rows = self._add_node(
            "Cast", self._add_node("Gather", quantized, ids), to=TensorProto.FLOAT
        )
        rows = self._add_node("Mul", rows, self._add_node("Gather", scales[:, None], ids))
        length = self._add_node("Shape", ids, start=1)
        position_embeddings = self._add_node(
            "Slice", self._get_position_embeddings(), np.array([0], np.int64), length
        )
        return self._add_residual_layer_norm(rows, position_embeddings, "embeddings")

    def add_encoder_layer(self, state: str, name: str) -> str:
        parts = [
            self._add_dense(state, f"{name}.attention.self.{part}")
            for part in ("query", "key", "value")
        ]
        attention = self._add_node(
            "MultiHeadAttention",
            *parts,
            *self._optional_attention_inputs,
            num_heads=self._head_count,
            domain=_MICROSOFT_DOMAIN,
        )
        attention = self._add_dense(attention, f"{name}.attention.output.dense")
        state = self._add_residual_layer_norm(state, attention, f"{name}.attention.output")
        hidden = self._add_node("Gelu", self._add_dense(state, f"{name}.intermediate.dense"))
        feed_forward = self._add_output_dense(hidden, f"{name}.output.dense")
        return self._add_residual_layer_norm(state, feed_forward, f"{name}.output")

    def _normalize_name(self, name: str) -> str:
        return name.removeprefix("bert.")

    def _get_position_embeddings(self) -> NDArray[Any]:
        positions = self._weights["embeddings.position_embeddings.weight"]
        return np.asarray(positions + self._weights["embeddings.token_type_embeddings.weight"][0])

    def _add_dense(self, state: str, name: str) -> str:
        quantized, scales = _quantize_rows(self._weights[f"{name}.weight"], _MAX_QUANTIZED_WEIGHT)
        no_zero_point, bias = "", self._weights[f"{name}.bias"]
        inputs = state, quantized.T, scales, no_zero_point, bias
        return self._add_node("DynamicQuantizeMatMul", *inputs, domain=_MICROSOFT_DOMAIN)

    def _add_output_dense(self, state: str, name: str) -> str:
        return self._add_dense(state, name)

    def _add_residual_layer_norm(self, first: str, second: str, name: str) -> str:
        gain, shift = (self._weights[f"{name}.LayerNorm.{part}"] for part in ("weight", "bias"))
        total = self._add_node("Add", first, second)
        return self._add_node("LayerNormalization", total, gain, shift, epsilon=self._epsilon)

    def _add_node(self, operator: str, *inputs: str | NDArray[Any], **attributes: Any) -> str:
        result = f"node{len(self.nodes)}"
        names = [x if isinstance(x, str) else f"{result}.{i}" for i, x in enumerate(inputs)]
        self.constants += [
            numpy_helper.from_array(x, name)
            for x, name in zip(inputs, names, strict=True)
            if not isinstance(x, str)
        ]
        self.nodes.append(helper.make_node(operator, names, [result], **attributes))
        return result


class _MpnetGraphBuilder(_BertGraphBuilder):
    """MPNet is BERT without token types, and with a bias on attention by relative position."""

    def add_embeddings(self, ids: str) -> str:
        biases = self._weights["encoder.relative_attention_bias.weight"]
        buckets = _compute_position_buckets(len(self._get_position_embeddings()), len(biases))
        length = self._add_node("Shape", ids, start=1)
        shape = self._add_node("Concat", length, length, axis=0)
        indices = self._add_node("Slice", buckets, np.zeros(2, np.int64), shape)
        attention_bias = self._add_node("Gather", biases.T[None], indices, axis=2)
        no_input_bias = no_padding_mask = ""
        self._optional_attention_inputs = no_input_bias, no_padding_mask, attention_bias
        return super().add_embeddings(ids)

    def _normalize_name(self, name: str) -> str:
        for mpnet_name, bert_name in _MPNET_NAMES.items():
            name = name.replace(mpnet_name, bert_name)
        return name.removeprefix("mpnet.")

    def _get_position_embeddings(self) -> NDArray[Any]:
        return self._weights["embeddings.position_embeddings.weight"][_MPNET_FIRST_POSITION:]

    def _add_output_dense(self, state: str, name: str) -> str:
        """Quantize in blocks, since a few huge activations would ruin one scale for all of `state`.

        With one scale, the embeddings' cosine to the exact ones is 0.91, and not 0.99.
        """
        weights = self._weights[f"{name}.weight"]
        output_size, input_size = weights.shape
        quantized, scales = _quantize_rows(weights.reshape(-1, _BLOCK_SIZE), 127)
        blocks = (quantized.view(np.uint8) ^ 128).reshape(output_size, -1, _BLOCK_SIZE)  # unsigned
        no_zero_points = no_group_indices = ""
        return self._add_node(
            "MatMulNBits",
            *(state, blocks, scales, no_zero_points, no_group_indices),
            self._weights[f"{name}.bias"],
            K=input_size,
            N=output_size,
            bits=8,
            block_size=_BLOCK_SIZE,
            accuracy_level=_INT8_ACCURACY_LEVEL,
            domain=_MICROSOFT_DOMAIN,
        )


def _compute_position_buckets(length: int, bucket_count: int) -> NDArray[np.int32]:
    """Return the bucket of each query and key position: exact if they are near, else logarithmic.

    Keys after the query take the upper half of `bucket_count`.
    """
    offsets = np.arange(length) - np.arange(length)[:, None]
    distances, side_count, exact_count = abs(offsets), bucket_count // 2, bucket_count // 4
    fractions = np.log2(np.maximum(distances / exact_count, 1)) / np.log2(
        _MPNET_MAX_DISTANCE / exact_count
    )
    far = np.minimum(exact_count * (1 + fractions), side_count - 1)
    buckets = np.where(distances < exact_count, distances, far) + side_count * (offsets > 0)
    return np.asarray(buckets, np.int32)


def _quantize_rows(
    matrix: NDArray[Any], max_value: int
) -> tuple[NDArray[np.int8], NDArray[np.float32]]:
    """Return `matrix` as integers within +/- `max_value`, and a scale for each row."""
    scales = np.abs(matrix).max(axis=1, initial=1e-12) / max_value
    return np.rint(matrix / scales[:, None]).astype(np.int8), scales
