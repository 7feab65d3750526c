"""Carries out a request."""

from pathlib import Path

from dlr_compile._errors import CompileError
from dlr_compile._onnx.dimensions import fix_dimensions, input_specs, open_dimensions
from dlr_compile._onnx.source import find_onnx_file, load_onnx
from dlr_compile._pipeline.apply import apply_recipe
from dlr_compile._pipeline.destination import staged_folder
from dlr_compile._pipeline.samples import made_up_sample, read_samples
from dlr_compile._progress import say
from dlr_compile._request import Request


def run(request: Request) -> None:
    source = find_onnx_file(request.source, request.file)
    read_paths = [path for path in (source, request.calibration, request.inputs) if path]
    with staged_folder(request.output, request.force, read_paths) as folder:
        say(f"using the recipe {request.recipe.name}")
        _compile(source, request, folder)


def _compile(source: Path, request: Request, folder: Path) -> None:
    model = load_onnx(source)
    try:
        fix_dimensions(model, request.dims)
        if request.executor == "graph" and (dynamic := open_dimensions(model)):
            options = " ".join(f"--dim {name}=SIZE" for name in dynamic)
            raise CompileError(f"the graph executor needs fixed dimensions; add {options}")
        specs = input_specs(model)
        calibration = read_samples(request.calibration, specs) if request.calibration else []
        given = read_samples(request.inputs, specs) if request.inputs else calibration
        test_inputs = given[0] if given else made_up_sample(specs)
        apply_recipe(model, request.recipe, request.executor, test_inputs, calibration, folder)
    except CompileError as error:
        raise CompileError(f"{source}: {error}") from error
