"""Writes an ONNX graph one operator at a time."""

from collections.abc import Mapping, Sequence

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import helper, numpy_helper

_OPSET = 13
_IR_VERSION = 8


class GraphBuilder:
    """Values are passed around by their names."""

    def __init__(self) -> None:
        self._inputs: list[onnx.ValueInfoProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._nodes: list[onnx.NodeProto] = []

    def input(self, name: str, dtype: str, shape: Sequence[int | str]) -> str:
        element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self._inputs.append(helper.make_tensor_value_info(name, element, shape))
        return name

    def floats(self, values: ArrayLike) -> str:
        return self._constant(values, "float32")

    def ints(self, values: ArrayLike) -> str:
        return self._constant(values, "int64")

    def op(self, kind: str, *inputs: str, **attributes: object) -> str:
        return self.op_with_outputs(1, kind, *inputs, **attributes)[0]

    def op_with_outputs(
        self, count: int, kind: str, *inputs: str, **attributes: object
    ) -> list[str]:
        outputs = [f"{kind}_{len(self._nodes)}_{index}" for index in range(count)]
        self._nodes.append(
            helper.make_node(kind, inputs, outputs, None, None, None, None, **attributes)
        )
        return outputs

    def finish(
        self, name: str, outputs: Mapping[str, tuple[str, Sequence[int | str]]]
    ) -> onnx.ModelProto:
        """`outputs` gives the float32 value and the shape for each output name."""
        declared = []
        for output, (value, shape) in outputs.items():
            self._nodes.append(helper.make_node("Identity", [value], [output]))
            declared.append(helper.make_tensor_value_info(output, onnx.TensorProto.FLOAT, shape))
        graph = helper.make_graph(self._nodes, name, self._inputs, declared, self._constants)
        opsets = [helper.make_opsetid("", _OPSET)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION)
        onnx.checker.check_model(model)
        return model

    def _constant(self, values: ArrayLike, dtype: str) -> str:
        name = f"constant_{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(np.array(values, dtype), name))
        return name
