"""The layers of a Kaldi nnet3 model, read from its file."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from callrouter.asr.kaldi.acoustic.files import KaldiReader
from callrouter.asr.kaldi.arrays import FloatArray
from callrouter.asr.kaldi.fst import UnsupportedModel

INPUTS = ("input", "ivector")
_TRAINING_ONLY_COMPONENTS = ("NoOp", "GeneralDropout", "Dropout", "SpecAugmentTimeMask")
"""These are the identity at inference time."""


class Term(NamedTuple):
    layer: str
    offset: int = 0
    """In frames."""
    scale: float = 1.0
    columns: slice = slice(None)


Blocks = list[list[Term]]
"""A layer's input: concatenated blocks, each a sum of other layers' outputs."""


@dataclass(frozen=True)
class Layer:
    """One layer. The operations that are set apply in field order."""

    blocks: Blocks
    weights: list[FloatArray] = field(default_factory=list)
    """A matrix for each block."""
    scale: FloatArray | None = None
    bias: FloatArray | None = None
    rectified: bool = False


def read_layers(data: bytes) -> dict[str, Layer]:
    """Return the layers in `data` that `output` depends on, in topological order."""
    head, *parts = data.partition(b"<Nnet3> ")[2].split(b"<ComponentName> ")
    components = {name.decode(): rest for name, rest in (part.split(b" ", 1) for part in parts)}
    lines = head.partition(b"\n\n")[0].decode().strip().splitlines()
    settings = (dict(re.findall(r"([\w-]+)=(.*?)(?= [\w-]+=|$)", line)) for line in lines)
    nodes = {node["name"]: node for node in settings}
    layers: dict[str, Layer] = {}
    widths = {name: int(nodes[name]["dim"]) for name in INPUTS}

    def visit(name: str) -> None:
        if name in widths:
            return
        widths[name] = 0
        blocks = _parse_input_blocks(nodes[name])
        for term in (term for block in blocks for term in block):
            visit(term.layer)
            if not widths[term.layer]:
                raise UnsupportedModel("its network is recurrent")
        sizes = [len(range(widths[block[0].layer])[block[0].columns]) for block in blocks]
        component = nodes[name].get("component")
        layer = _parse_layer(blocks, sizes, components[component]) if component else Layer(blocks)
        layers[name] = layer
        widths[name] = layer.weights[0].shape[1] if layer.weights else sum(sizes)

    visit("output")
    return layers


def _parse_input_blocks(node: dict[str, str]) -> Blocks:
    if "input-node" in node:
        first = int(node["dim-offset"])
        return [[Term(node["input-node"], columns=slice(first, first + int(node["dim"])))]]
    return _parse_descriptor(iter([*re.findall(r"[\w.+-]+|[(),]", node["input"]), ")"]))[0]


def _parse_descriptor(tokens: Iterator[str]) -> tuple[Blocks, str]:
    """Parse a descriptor such as `Sum(a, Offset(b, -1))`. Return it and the next token."""
    name, next_token = next(tokens), next(tokens)
    if next_token != "(":
        return [[Term(name)]], next_token
    arguments = []
    while next_token != ")":
        argument, next_token = _parse_descriptor(tokens)
        arguments.append(argument)
    match name, arguments:
        case "Append", _:
            blocks = [block for argument in arguments for block in argument]
        case "Sum", [[left], [right]]:
            blocks = [left + right]
        case "Offset", [inner, [[frames]]]:
            blocks = _shift_blocks(inner, int(frames.layer))
        case "Scale", [[[factor]], [terms]]:
            blocks = [[term._replace(scale=term.scale * float(factor.layer)) for term in terms]]
        case "ReplaceIndex", [[[Term("ivector")]] as inner, _, _]:
            blocks = inner
        case _:
            raise UnsupportedModel(f"its network uses {name}")
    return blocks, next(tokens)


def _shift_blocks(blocks: Blocks, frames: int) -> Blocks:
    return [[term._replace(offset=term.offset + frames) for term in block] for block in blocks]


def _parse_layer(blocks: Blocks, sizes: list[int], component: bytes) -> Layer:
    kind, reader = component[1 : component.index(b"Component>")].decode(), KaldiReader(component)
    if kind in _TRAINING_ONLY_COMPONENTS:
        return Layer(blocks)
    if kind == "RectifiedLinear":
        return Layer(blocks, rectified=True)
    if kind == "BatchNorm":
        epsilon, target = (
            reader.seek_token("<Epsilon>").read_float(),
            reader.seek_token("<TargetRms>").read_float(),
        )
        mean, variance = (
            reader.seek_token("<StatsMean>").read_array(),
            reader.seek_token("<StatsVar>").read_array(),
        )
        if len(mean) != sum(sizes):
            raise UnsupportedModel("its network normalizes in blocks")
        scale = target / np.sqrt(variance.clip(0) + epsilon)
        return Layer(blocks, scale=scale, bias=-mean * scale)
    if kind not in ("Tdnn", "Linear", "Affine", "FixedAffine", "NaturalGradientAffine"):
        raise UnsupportedModel(f"its network has a {kind} layer")
    offsets = reader.seek_token("<TimeOffsets>").read_integers() if kind == "Tdnn" else [0]
    matrix = reader.seek_token("<Params>" if kind == "Linear" else "<LinearParams>").read_array()
    bias = np.zeros(0) if kind == "Linear" else reader.seek_token("<BiasParams>").read_array()
    weights = np.split(np.ascontiguousarray(matrix.T), np.cumsum(sizes * len(offsets))[:-1])
    spliced = [block for offset in offsets for block in _shift_blocks(blocks, offset)]
    return Layer(spliced, weights, bias=bias if len(bias) else None)
