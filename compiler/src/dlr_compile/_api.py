"""The public functions. They import onnx and LLVM only once the request has been validated."""

from collections.abc import Iterable, Mapping
from os import PathLike, fspath
from pathlib import Path

from dlr_compile._frames.options import Frames
from dlr_compile._prerequisites import require_supported_host
from dlr_compile._recipes.providers import all_recipes, best_first, find_recipe
from dlr_compile._recipes.this_machine import default_recipe
from dlr_compile._request import Executor, Request


def compile(
    source: str | PathLike[str],
    output: str | PathLike[str],
    *,
    recipe: str | Iterable[str] | None = None,
    dims: Mapping[str, int] | None = None,
    frames: Mapping[str, Frames] | None = None,
    executor: Executor = "vm",
    file: str | None = None,
    calibration: str | PathLike[str] | None = None,
    inputs: str | PathLike[str] | None = None,
    force: bool = False,
    dump: str | PathLike[str] | None = None,
) -> Path:
    """Compile an ONNX model into a folder for `dlr`, and return that folder.

    The result is checked against onnxruntime. The logger `dlr_compile` gets progress at level
    INFO, and what could not be checked at level WARNING. Use one thread at a time.

    Args:
        source: An ONNX file, a folder or a Hugging Face id.
        output: The folder to make. It appears whole or not at all.
        recipe: One of `recipes()`. By default, full precision for this machine. With several, the
            folder holds a variant for each, and `dlr` loads the best that its CPU can run.
        dims: Sizes for open dimensions, by name. The others stay dynamic.
        frames: The inputs that are to take a camera's frames, by name. Samples are then frames too.
        executor: "vm", or "graph", which needs every dimension fixed.
        file: Which `.onnx` file of a folder or repository.
        calibration: For int8, a folder of typical inputs, as `SAMPLE/input_N.npy`.
        inputs: A folder of `input_N.npy`, or of such folders, to check the model with and to keep
            as its test cases. By default, the first calibration sample, or made-up values.
        force: Replace the model that `output` holds. Files, cases and rules that you added stay.
        dump: A folder to write each stage of the compilation to, as text.

    Raises:
        CompileError: The model cannot be compiled as asked, or came out wrong.
    """
    require_supported_host()
    names = [recipe] if isinstance(recipe, str) else recipe
    request = Request(
        source=fspath(source),
        output=Path(output),
        recipes=[default_recipe()] if names is None else best_first(map(find_recipe, names)),
        dims=dict(dims or {}),
        frames=dict(frames or {}),
        executor=executor,
        file=file,
        calibration=None if calibration is None else Path(calibration),
        inputs=None if inputs is None else Path(inputs),
        force=force,
        dump=None if dump is None else Path(dump),
    )
    for each in request.recipes:
        each.platform.require_tools()

    from dlr_compile._pipeline.run import run

    run(request)
    return request.output


def recipes() -> list[str]:
    """The names that `compile` takes as its `recipe`."""
    return [recipe.name for recipe in all_recipes()]
