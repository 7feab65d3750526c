"""`python3 -m models compile`: compiles a user's ONNX model with a recipe."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from models.compiler.export import Executor
from models.errors import ToolError, exit_status
from models.networks.dimensions import fix_dimensions, input_specs, open_dimensions
from models.recipes.apply import apply_recipe
from models.recipes.destination import staged_folder
from models.recipes.providers import find_recipe
from models.recipes.recipe import Precision, Recipe
from models.recipes.samples import made_up_sample, read_samples
from models.recipes.source import find_onnx_file, load_onnx


def main(command_line: Sequence[str]) -> int:
    arguments = _parser().parse_args(command_line)
    return exit_status(lambda: _run(arguments))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python3 -m models compile",
        description="Compiles an ONNX model into a folder for dlr, with one test case.",
    )
    add = parser.add_argument
    add("source", metavar="SOURCE", help="an ONNX file, a folder or a Hugging Face id")
    add("--recipe", required=True, help="one of `python3 -m models recipes`")
    add("-o", "--output", required=True, type=Path, metavar="DIR", help="the folder to make")
    add("--file", metavar="NAME", help="which .onnx file of the folder or repository")
    add("--executor", choices=[kind.value for kind in Executor], default="vm", help="default: vm")
    add(
        "--dim",
        action="append",
        default=[],
        type=_dimension,
        metavar="NAME=SIZE",
        help="fix an open dimension; the others stay dynamic",
    )
    add("--calibration", type=Path, metavar="DIR", help="for int8: DIR/SAMPLE/input_N.npy")
    add(
        "--inputs",
        type=Path,
        metavar="DIR",
        help="DIR/input_N.npy for the test case; default: the first calibration sample, or made up",
    )
    add("--force", action="store_true", help="replace the model that the output folder holds")
    return parser


def _dimension(text: str) -> tuple[str, int]:
    name, _, size = text.rpartition("=")
    if not (name and size.isdecimal() and 0 < int(size) < 2**31):
        raise argparse.ArgumentTypeError(f"expected NAME=SIZE with a positive size, found {text!r}")
    return name, int(size)


def _run(arguments: argparse.Namespace) -> None:
    recipe = find_recipe(arguments.recipe)
    recipe.platform.require_c_compiler()
    if recipe.precision == Precision.INT8 and arguments.calibration is None:
        raise ToolError(f"{recipe.name} needs --calibration DIR, with typical inputs of the model")
    if recipe.precision != Precision.INT8 and arguments.calibration is not None:
        raise ToolError(f"{recipe.name} does not calibrate; --inputs sets the test case's inputs")
    source = find_onnx_file(arguments.source, arguments.file)
    read_paths = [path for path in (source, arguments.calibration, arguments.inputs) if path]
    with staged_folder(arguments.output, arguments.force, read_paths) as folder:
        _compile(source, recipe, arguments, folder)
    print(arguments.output)


def _compile(source: Path, recipe: Recipe, arguments: argparse.Namespace, folder: Path) -> None:
    model = load_onnx(source)
    executor = Executor(arguments.executor)
    try:
        fix_dimensions(model, dict(arguments.dim))
        if executor == Executor.GRAPH and (dynamic := open_dimensions(model)):
            options = " ".join(f"--dim {name}=SIZE" for name in dynamic)
            raise ToolError(f"the graph executor needs fixed dimensions; add {options}")
        specs = input_specs(model)
        calibration = read_samples(arguments.calibration, specs) if arguments.calibration else []
        given = read_samples(arguments.inputs, specs) if arguments.inputs else calibration
        test_inputs = given[0] if given else made_up_sample(specs)
        apply_recipe(model, recipe, executor, test_inputs, calibration, folder)
    except ToolError as error:
        raise ToolError(f"{source}: {error}") from error


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
