"""The Silero VAD on a whole recording at once.

Its ONNX graph takes one frame per call, and spends most of that time on overhead. Here the same
weights are applied to all frames together, in a graph of one call.
"""

from functools import cache

import numpy as np
import onnx
import onnxruntime
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from callrouter.asr.onnx_graph import GraphBuilder
from callrouter.asr.vad import get_vad_model_path

_Matrix = NDArray[np.float32]

_CONTEXT_SAMPLES = 64
_STFT_SIZE, _STFT_HOP, _STFT_STEPS = 256, 128, 4
_ENCODER_STRIDES = (1, 2, 2, 1)
_GATE_ORDER = [0, 3, 1, 2]
"""ONNX's order of the LSTM gates, as indices into PyTorch's."""


def compute_speech_probabilities(frames: _Matrix) -> _Matrix:
    """Return the speech probability of each of the consecutive 16 kHz `frames`."""
    context = np.roll(frames[:, -_CONTEXT_SAMPLES:], 1, axis=0)
    context[0] = 0
    reflection = frames[:, -2 : -2 - _CONTEXT_SAMPLES : -1]
    padded = np.hstack((context, frames, reflection), dtype=np.float32)
    windows = sliding_window_view(padded, _STFT_SIZE, axis=1)[:, ::_STFT_HOP]
    (output,) = _build_session().run(None, {"windows": windows.reshape(-1, _STFT_SIZE)})
    return np.asarray(output.ravel())


@cache
def _build_session() -> onnxruntime.InferenceSession:
    weights, graph = _load_weights(), GraphBuilder("vad")
    windows = graph.add_input("windows", onnx.TensorProto.FLOAT, 2)
    bases = np.split(weights["stft.forward_basis_buffer"][:, 0], 2)  # real and imaginary
    parts = [graph.add_node("MatMul", windows, basis.T) for basis in bases]
    power = graph.add_node("Add", *(graph.add_node("Mul", part, part) for part in parts))
    step_count, magnitudes = _STFT_STEPS, graph.add_node("Sqrt", power)
    tensor = graph.add_node("Reshape", magnitudes, np.array([-1, step_count * len(bases[0])]))
    for layer, stride in enumerate(_ENCODER_STRIDES):
        kernel, bias = (weights[f"encoder.{layer}.reparam_conv.{p}"] for p in ("weight", "bias"))
        matrix = _build_convolution_matrix(kernel, step_count, stride)
        step_count = matrix.shape[1] // len(bias)
        affine = graph.add_node("Gemm", tensor, matrix, np.tile(bias, step_count))
        tensor = graph.add_node("Relu", affine)
    tensor = graph.add_node("Relu", _add_lstm(graph, tensor, weights))
    output_layer = weights["decoder.decoder.2.weight"][0], weights["decoder.decoder.2.bias"]
    logits = graph.add_node("Gemm", tensor, *output_layer)
    graph.add_output("probabilities", graph.add_node("Sigmoid", logits), 2)
    return graph.create_session()


def _build_convolution_matrix(kernel: _Matrix, step_count: int, stride: int) -> _Matrix:
    """Return the matrix that convolves a flattened [step_count, channels] row with `kernel`.

    `kernel` is [outputs, channels, width], and the row is padded with zeros.
    """
    width = kernel.shape[2]
    taps = [np.eye(step_count, k=width // 2 - tap)[:, ::stride] for tap in range(width)]
    matrices = [np.kron(steps, kernel[:, :, tap].T) for tap, steps in enumerate(taps)]
    return np.asarray(np.sum(matrices, axis=0), np.float32)


def _add_lstm(graph: GraphBuilder, inputs: str, weights: dict[str, _Matrix]) -> str:
    """Add to `graph` the hidden state after each row of `inputs`."""
    input_weights, recurrent_weights, *biases = (
        np.concatenate(np.take(np.split(weights[f"decoder.rnn.{name}"], 4), _GATE_ORDER, 0))[None]
        for name in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
    )
    states = graph.add_node(
        "LSTM",
        graph.add_node("Unsqueeze", inputs, np.array([1])),
        *(input_weights, recurrent_weights, np.hstack(biases)),
        hidden_size=recurrent_weights.shape[2],
    )
    return graph.add_node("Flatten", states)


def _load_weights() -> dict[str, _Matrix]:
    """Return the constants of the graph's 16 kHz branch, by their PyTorch names."""
    (switch,) = (
        node for node in onnx.load(get_vad_model_path()).graph.node if node.op_type == "If"
    )
    return {
        node.output[0].rpartition("__")[2]: onnx.numpy_helper.to_array(node.attribute[0].t)
        for node in onnx.helper.get_node_attr_value(switch, "then_branch").node
        if node.op_type == "Constant"
    }
