"""Construction of ONNX graphs from weights in other formats."""

from typing import Any

import onnx
import onnxruntime
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper


class GraphBuilder:
    """An ONNX graph under construction. Tensors are passed around by name."""

    def __init__(self, name: str) -> None:
        self._graph = onnx.GraphProto(name=name)

    def add_input(self, name: str, kind: int, rank: int) -> str:
        self._graph.input.append(helper.make_tensor_value_info(name, kind, [None] * rank))
        return name

    def add_output(self, name: str, tensor: str, rank: int) -> None:
        self._graph.node.append(helper.make_node("Identity", [tensor], [name]))
        info = helper.make_tensor_value_info(name, TensorProto.FLOAT, [None] * rank)
        self._graph.output.append(info)

    def add_node(self, kind: str, *inputs: str | NDArray[Any], **attributes: Any) -> str:
        names = [item if isinstance(item, str) else self._add_constant(item) for item in inputs]
        result = f"{kind}{len(self._graph.node)}"
        self._graph.node.append(helper.make_node(kind, names, [result], **attributes))
        return result

    def build_model(self) -> onnx.ModelProto:
        opsets = [helper.make_opsetid("", 20), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(self._graph, opset_imports=opsets, ir_version=9)

    def create_session(self) -> onnxruntime.InferenceSession:
        """Return a single-threaded session of the graph, for inputs of any length."""
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.enable_mem_pattern = False  # it would keep a plan for every input length
        model = self.build_model().SerializeToString()
        return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])

    def _add_constant(self, array: NDArray[Any]) -> str:
        name = f"constant{len(self._graph.initializer)}"
        self._graph.initializer.append(numpy_helper.from_array(array, name))
        return name
