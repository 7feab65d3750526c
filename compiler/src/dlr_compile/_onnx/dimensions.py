"""The inputs of an ONNX model, and fixing the dimensions that it leaves open."""

from collections.abc import Mapping

import onnx

from dlr_compile._errors import CompileError
from dlr_compile._formats.metadata import TensorSpec
from dlr_compile._onnx.convert import declared_shape, true_inputs
from dlr_compile._operators.call import dtype_name


def input_specs(model: onnx.ModelProto) -> list[TensorSpec]:
    return [
        TensorSpec(
            value.name,
            dtype_name(value.type.tensor_type.elem_type),
            tuple(size if isinstance(size, int) else None for size in declared_shape(value)),
        )
        for value in true_inputs(model)
    ]


def open_dimensions(model: onnx.ModelProto) -> list[str]:
    return list(dict.fromkeys(name for name, _ in _open_input_dimensions(model)))


def fix_dimensions(model: onnx.ModelProto, sizes: Mapping[str, int]) -> None:
    dimensions = _open_input_dimensions(model)
    known = open_dimensions(model)
    # A placeholder such as `?` stands for every axis that has it.
    placeholders = {dimension.dim_param for _, dimension in dimensions} - {""}
    if unknown := [name for name in sizes if name not in known and name not in placeholders]:
        raise CompileError(
            f"no open dimension is named {unknown[0]!r}; there are: {', '.join(known) or 'none'}"
        )
    for name, dimension in dimensions:
        if size := sizes.get(name) or sizes.get(dimension.dim_param):
            dimension.dim_value = int(size)


def _open_input_dimensions(
    model: onnx.ModelProto,
) -> list[tuple[str, onnx.TensorShapeProto.Dimension]]:
    return [
        (size, dimension)
        for value in true_inputs(model)
        for size, dimension in zip(
            declared_shape(value), value.type.tensor_type.shape.dim, strict=True
        )
        if isinstance(size, str)
    ]
