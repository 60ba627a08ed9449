"""Export of a TDNN to ONNX, with each layer evaluated only at the frames that are needed."""

import math
from collections.abc import Iterable, Mapping
from functools import partial, reduce
from typing import NamedTuple

import numpy as np
import onnx

from callrouter.asr.kaldi.acoustic.layers import INPUTS, Layer, Term
from callrouter.asr.kaldi.arrays import FloatArray
from callrouter.asr.onnx_graph import GraphBuilder

_END = np.iinfo(np.int64).max


class FrameRange(NamedTuple):
    """Every `step`th frame, from `first` to `right_context` frames after the last output."""

    first: int
    right_context: int
    step: int

    def union(self, other: "FrameRange") -> "FrameRange":
        step = math.gcd(self.step, other.step, self.first - other.first)
        return FrameRange(
            min(self.first, other.first), max(self.right_context, other.right_context), step
        )


def find_required_frames(
    layers: Mapping[str, Layer], output: str, step: int
) -> dict[str, FrameRange]:
    """Return the frames at which each layer is needed to compute every `step`th of `output`."""
    required = {output: FrameRange(0, 0, step)}
    for name in reversed(list(layers)):
        first, right_context, step = required[name]
        for term in (term for block in layers[name].blocks for term in block):
            frames = FrameRange(first + term.offset, right_context + term.offset, step)
            required[term.layer] = frames.union(required.get(term.layer, frames))
    return required


def export_network(
    layers: Mapping[str, Layer], frames: Mapping[str, FrameRange], output: str
) -> GraphBuilder:
    """Return the graph from `INPUTS` to layer `output`. Each tensor has the rows in `frames`."""
    graph = GraphBuilder("tdnn")
    tensors = {name: graph.add_input(name, onnx.TensorProto.FLOAT, 2) for name in INPUTS}

    def add_term(term: Term, target: FrameRange, tensor: str) -> str:
        """Return the rows, columns and scale of `term`. `tensor` has the rows of its layer."""
        source = frames[term.layer]
        rows = (
            (target.first + term.offset - source.first) // source.step,
            (target.right_context + term.offset - source.right_context) // source.step or _END,
            0,
            target.step // source.step,
        )
        columns = (term.columns.start or 0, term.columns.stop or _END, 1, 1)
        if (rows, columns) != ((0, _END, 0, 1), (0, _END, 1, 1)):
            tensor = graph.add_node("Slice", tensor, *np.array([rows, columns]).T)
        if term.scale != 1:
            tensor = graph.add_node("Mul", tensor, np.array(term.scale, np.float32))
        return tensor

    def add_sum(terms: Iterable[str]) -> str:
        return reduce(partial(graph.add_node, "Add"), terms)

    def add_product(tensor: str, *weights: FloatArray) -> str:
        return graph.add_node("MatMul", tensor, np.vstack(weights, dtype=np.float32))

    for name, layer in layers.items():
        target = frames[name]
        if _is_bottleneck(layer, frames, target.step):
            tensor = add_sum(
                add_term(term, target, add_product(tensors[term.layer], weights))
                for block, weights in zip(layer.blocks, layer.weights, strict=True)
                for term in block
            )
        else:
            blocks = [
                add_sum(add_term(term, target, tensors[term.layer]) for term in block)
                for block in layer.blocks
            ]
            tensor = graph.add_node("Concat", *blocks, axis=1) if len(blocks) > 1 else blocks[0]
            tensor = add_product(tensor, *layer.weights) if layer.weights else tensor
        if layer.scale is not None:
            tensor = graph.add_node("Mul", tensor, layer.scale.astype(np.float32))
        if layer.bias is not None:
            tensor = graph.add_node("Add", tensor, layer.bias.astype(np.float32))
        tensors[name] = graph.add_node("Relu", tensor) if layer.rectified else tensor
    graph.add_output("output", tensors[output], 2)
    return graph


def _is_bottleneck(layer: Layer, frames: Mapping[str, FrameRange], step: int) -> bool:
    """Return whether `layer`, needed every `step` frames, narrows each of its whole inputs.

    Splicing copies its operands, so it is then cheaper after the product than before it.
    """
    terms = [term for block in layer.blocks for term in block]
    return (
        bool(layer.weights)
        and all(weights.shape[1] < weights.shape[0] for weights in layer.weights)
        and all(term.columns == slice(None) and frames[term.layer].step == step for term in terms)
    )
