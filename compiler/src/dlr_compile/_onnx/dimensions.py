"""The inputs of an ONNX model, and fixing the dimensions that it leaves open."""

from collections.abc import Mapping

import onnx
from onnx import helper

from dlr_compile._errors import CompileError
from dlr_compile._formats.metadata import TensorSpec


def input_specs(model: onnx.ModelProto) -> list[TensorSpec]:
    return [
        TensorSpec(
            value.name,
            helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type).name,
            tuple(_size(dimension) for dimension in value.type.tensor_type.shape.dim),
        )
        for value in _inputs(model)
    ]


def open_dimensions(model: onnx.ModelProto) -> list[str]:
    return list(dict.fromkeys(name for name, _ in _open_input_dimensions(model)))


def fix_dimensions(model: onnx.ModelProto, sizes: Mapping[str, int]) -> None:
    known = open_dimensions(model)
    if unknown := [name for name in sizes if name not in known]:
        raise CompileError(
            f"no open dimension is named {unknown[0]!r}; there are: {', '.join(known) or 'none'}"
        )
    for name, dimension in _open_input_dimensions(model):
        if name in sizes:
            dimension.dim_value = sizes[name]


def _inputs(model: onnx.ModelProto) -> list[onnx.ValueInfoProto]:
    weights = {tensor.name for tensor in model.graph.initializer}  # old exporters list them too
    inputs = [value for value in model.graph.input if value.name not in weights]
    for value in inputs:
        if not value.type.tensor_type.HasField("shape"):
            raise CompileError(f"expected input {value.name!r} to be a tensor of known rank")
    return inputs


def _size(dimension: onnx.TensorShapeProto.Dimension) -> int | None:
    return int(dimension.dim_value) if dimension.dim_value > 0 else None


def _open_input_dimensions(
    model: onnx.ModelProto,
) -> list[tuple[str, onnx.TensorShapeProto.Dimension]]:
    """A dimension with no name of its own is called `INPUT.AXIS`."""
    return [
        (dimension.dim_param or f"{value.name}.{axis}", dimension)
        for value in _inputs(model)
        for axis, dimension in enumerate(value.type.tensor_type.shape.dim)
        if _size(dimension) is None
    ]
