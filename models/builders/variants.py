"""A model of the zoo compiled in other ways, to measure what guards and open sizes cost."""

from collections.abc import Sequence
from pathlib import Path
from unittest import mock

import onnx

import dlr_compile
from dlr_compile._codegen.function import Function
from dlr_compile._formats.cases import Array, read_arrays
from dlr_compile._onnx.convert import declared_shape, true_inputs
from dlr_compile._pipeline import description


def build(folder: Path, source: Path, recipe: str) -> None:
    """Makes `unguarded` and, if the model has open sizes, `fixed_CASE` for each case."""
    path = source / "model.onnx"
    # The compiler has no such option, since nothing but this measurement should use one.
    with (
        mock.patch.object(Function, "fail_unless"),
        mock.patch.object(description, "input_rules", return_value=[]),
    ):
        dlr_compile.compile(path, folder / "unguarded", recipe=recipe, inputs=source / "cases")
    model = onnx.load(path, load_external_data=False)
    for case in sorted((source / "cases").iterdir()):
        if dims := _open_sizes(model, read_arrays(case, "input")):
            target = folder / f"fixed_{case.name}"
            dlr_compile.compile(path, target, recipe=recipe, inputs=case, dims=dims)


def _open_sizes(model: onnx.ModelProto, inputs: Sequence[Array]) -> dict[str, int]:
    return {
        name: size
        for value, array in zip(true_inputs(model), inputs, strict=True)
        for name, size in zip(declared_shape(value), array.shape, strict=True)
        if isinstance(name, str)
    }
