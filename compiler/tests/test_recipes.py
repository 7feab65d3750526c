"""Compiles a model with every recipe and option, and has `dlr` accept it."""

import json
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

from compiler.tests.harness import floats, make_model, node, on_onnxruntime
from compiler.tests.small_network import images, save_samples, save_small_network, small_network
from compiler.toolkit.dlr_command import dlr_command
from dlr_compile._cli import main
from dlr_compile._formats import executable
from dlr_compile._formats.cases import Tolerances, write_case
from dlr_compile._recipes.platforms import X86_64, Platform
from dlr_compile._recipes.providers import all_recipes
from dlr_compile._recipes.recipe import Precision, Recipe
from dlr_compile._recipes.this_machine import missing_features

# DLPack's type code and bit count.
_WEIGHT_DTYPES = {Precision.FP32: (2, 32), Precision.FP16: (2, 16), Precision.INT8: (0, 8)}
_WEIGHT_DTYPES[Precision.HALF] = _WEIGHT_DTYPES[Precision.FP16]
# The error that the manual allows, as a share of the largest output.
_SHARES = {Precision.FP32: 1e-4, Precision.FP16: 0.02, Precision.HALF: 0.05, Precision.INT8: 0.1}
# The layers of the small network are too narrow for blocks of 4-bit weights.
_INT4_RECIPES = [it for it in all_recipes() if it.precision == Precision.INT4]
_OTHER_RECIPES = [it for it in all_recipes() if it.precision != Precision.INT4]


def _compile(source: Path, recipe: str, *options: str | Path) -> Path:
    folder = source.parent / "compiled"
    assert main([str(source), "--recipe", recipe, "-o", str(folder), *map(str, options)]) == 0
    return folder


def _assert_accepted(folder: Path, platform: Platform = X86_64) -> None:
    """A model that needs more than this processor has is only verified."""
    for subcommand in ("verify",) if missing_features(platform) else ("verify", "test"):
        command = [*dlr_command(platform), subcommand, str(folder)]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        assert result.returncode == 0, result.stdout + result.stderr


def _declared(folder: Path, role: str) -> dict[str, list[int | None]]:
    tensors = json.loads((folder / "compiled.meta").read_text())["Model"][role]
    return {tensor["name"]: tensor["shape"] for tensor in tensors}


def _dtype_of_largest_constant(folder: Path) -> tuple[int, ...]:
    constants = executable.parse((folder / "code.ro").read_bytes()).constants
    tensors = (each for each in constants if isinstance(each, executable.Constant))
    return tuple(max(tensors, key=lambda tensor: len(tensor.elements)).header[28:30])


def _compile_with_calibration(recipe: Recipe, batch: int | str, scratch: Path) -> Path:
    options: list[str | Path] = ["--inputs", save_samples(scratch / "unseen", images(9))]
    if recipe.precision == Precision.INT8:
        options += ["--calibration", save_samples(scratch, *map(images, range(4)))]
    return _compile(save_small_network(scratch, batch), recipe.name, *options)


@pytest.mark.parametrize("recipe", _OTHER_RECIPES, ids=lambda recipe: recipe.name)
def test_fixed_dimensions(recipe: Recipe, tmp_path: Path) -> None:
    folder = _compile_with_calibration(recipe, 1, tmp_path)
    assert _declared(folder, "Outputs") == {"logits": [1, 10], "probabilities:0": [1, 10]}
    # Tolerances alone would also pass a recipe that left the weights in float32.
    assert _dtype_of_largest_constant(folder) == _WEIGHT_DTYPES[recipe.precision]
    _assert_accepted(folder, recipe.platform)


@pytest.mark.parametrize("recipe", _OTHER_RECIPES, ids=lambda recipe: recipe.name)
def test_an_open_dimension_stays_dynamic(recipe: Recipe, tmp_path: Path) -> None:
    folder = _compile_with_calibration(recipe, "batch", tmp_path)
    assert _declared(folder, "Inputs") == {"image": [None, 4, 8, 8]}
    batch = images(10, batch=5)
    expected = on_onnxruntime(small_network("batch"))({"image": batch})
    atol = _SHARES[recipe.precision] * float(np.abs(expected[0]).max())
    write_case(folder, "batch_5", [batch], expected, Tolerances(rtol=0, atol=atol))
    _assert_accepted(folder, recipe.platform)


@pytest.mark.parametrize("recipe", _INT4_RECIPES, ids=lambda recipe: recipe.name)
def test_int4_packs_a_dense_layer_of_open_batch(recipe: Recipe, tmp_path: Path) -> None:
    batch, weights = floats(5, 256), floats(256, 128)
    model = make_model(node("MatMul", "x w"), {"x": batch}, {"w": weights}, {"x": ["batch", 256]})
    onnx.save(model, tmp_path / "dense.onnx")
    folder = _compile(tmp_path / "dense.onnx", recipe.name)
    assert (folder / "code.ro").stat().st_size < weights.size * 6 / 8
    expected = batch @ weights
    atol = 0.25 * float(np.abs(expected).max())
    write_case(folder, "batch_5", [batch], [expected], Tolerances(rtol=0, atol=atol))
    _assert_accepted(folder, recipe.platform)


def test_graph_executor_with_a_fixed_dimension(tmp_path: Path) -> None:
    source = save_small_network(tmp_path, "batch")
    folder = _compile(source, "x86_64_v3_fp32", "--executor", "graph", "--dim", "batch=3")
    assert _declared(folder, "Inputs") == {"image": [3, 4, 8, 8]}
    assert (folder / "compiled_model.json").exists()
    _assert_accepted(folder)
