"""Compiles an ONNX model with a recipe into a folder, with one test case."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx

from dlr_compile._backend.constant_folding import quick_constant_folding
from dlr_compile._backend.export import export_model
from dlr_compile._backend.fp16 import to_half_precision
from dlr_compile._backend.generated_kernels import export_with_generated_kernels
from dlr_compile._backend.int8 import quantise
from dlr_compile._errors import CompileError
from dlr_compile._formats.cases import Array, Tolerances, write_case
from dlr_compile._formats.manifest import write_manifest
from dlr_compile._onnx.dimensions import open_dimensions
from dlr_compile._onnx.reference import load_on_onnxruntime
from dlr_compile._onnx.to_relay import import_onnx
from dlr_compile._recipes.recipe import Precision, Recipe
from dlr_compile._request import Executor

# How far a reduced precision may stray, as a share of the largest expected value. Rounding errors
# follow the scale of a whole tensor, so a bound relative to each element would be meaningless.
_ERROR_BUDGETS = {Precision.FP16: 0.02, Precision.INT8: 0.1}
_FP32_TOLERANCES = Tolerances(rtol=1e-4, atol=1e-4)


def apply_recipe(
    model: onnx.ModelProto,
    recipe: Recipe,
    executor: Executor,
    test_inputs: Sequence[Array],
    calibration: Sequence[Sequence[Array]],
    folder: Path,
) -> None:
    with _blaming("onnxruntime could not run the model"):
        expected = load_on_onnxruntime(model)(*test_inputs)
    with _blaming(f"TVM could not compile the model with {recipe.name}"):
        _compile(model, recipe, executor, calibration, folder)
    tolerances = tolerances_for(recipe.precision, expected)
    write_case(folder, "onnxruntime", test_inputs, expected, tolerances)
    write_manifest(folder)


def _compile(
    model: onnx.ModelProto,
    recipe: Recipe,
    executor: Executor,
    calibration: Sequence[Sequence[Array]],
    folder: Path,
) -> None:
    network = import_onnx(model)
    platform = recipe.platform
    if open_dimensions(model):
        # TVM's ARM schedules pick weight layouts that its shape functions do not know.
        platform = replace(platform, options=f"{platform.options} -keys=cpu")
    if recipe.precision == Precision.FP32:
        export_with_generated_kernels(network, platform, executor, folder)
        return
    with quick_constant_folding():
        if recipe.precision == Precision.FP16:
            module = to_half_precision(network.module)
        else:
            module = quantise(network.module, platform, calibration)
    export_model(replace(network, module=module), platform, executor, folder)


def tolerances_for(precision: Precision, expected: Sequence[Array]) -> Tolerances:
    if precision == Precision.FP32:
        return _FP32_TOLERANCES
    floats = (output[np.isfinite(output)] for output in expected if output.dtype.kind == "f")
    largest = max((float(np.abs(output).max(initial=0)) for output in floats), default=0.0)
    return Tolerances(rtol=0.0, atol=_ERROR_BUDGETS[precision] * largest)


@contextmanager
def _blaming(failure: str) -> Iterator[None]:
    """Report whatever a library raises over a user's model, without its native stack trace."""
    try:
        yield
    except CompileError:
        raise
    except Exception as error:
        lines = [line for line in str(error).splitlines() if line and not line.startswith(" ")]
        raise CompileError(f"{failure}: {lines[-1] if lines else repr(error)}") from error
