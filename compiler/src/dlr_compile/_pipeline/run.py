"""Carries out a request."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from itertools import islice
from pathlib import Path

from dlr_compile._check.check import Subject, check
from dlr_compile._dump.folder import (
    remove_earlier_dump,
    require_room_for_dump,
    write_converted_graph,
    write_dump,
)
from dlr_compile._errors import CompileError
from dlr_compile._export.model import require_storable
from dlr_compile._formats.fleet import variant_folder
from dlr_compile._formats.manifest import file_digest
from dlr_compile._ir.graph import Block, InvalidError, UnsupportedError
from dlr_compile._made_up.hints import input_hints
from dlr_compile._onnx.convert import convert
from dlr_compile._onnx.dimensions import input_specs, open_dimensions
from dlr_compile._onnx.reference import Reference
from dlr_compile._onnx.refusals import reason_for
from dlr_compile._onnx.source import find_onnx_file, load_onnx
from dlr_compile._pipeline.description import describe
from dlr_compile._pipeline.destination import staged_folder
from dlr_compile._pipeline.fleet.merging import merge_variants
from dlr_compile._pipeline.frames import describe_frames, require_frames, sized_and_framed
from dlr_compile._pipeline.precision import Compiled, ModelWriter
from dlr_compile._pipeline.samples import read_samples
from dlr_compile._progress import say, step, warn
from dlr_compile._recipes.recipe import Precision, Recipe
from dlr_compile._request import Request
from dlr_compile._sizes.polynomial import NotFixedError


def run(request: Request) -> None:
    path = find_onnx_file(request.source, request.file)
    for dump in request.dumps.values():
        require_room_for_dump(dump, request.output)
    read_paths = [each for each in (path, request.calibration, request.inputs) if each]
    with staged_folder(request.output, request.force, read_paths) as folder:
        names = ", ".join(recipe.name for recipe in request.recipes)
        say(f"using the recipe{'s' if request.is_fleet else ''} {names}")
        _warn_of_shadowed_recipes(request.recipes)
        for dump in request.dumps.values():
            remove_earlier_dump(dump)
        with _reported_for(path):
            compilation = _Compilation(path, request)
        if not request.is_fleet:
            with _reported_for(path):
                compilation.write(request.recipes[0], folder)
            return
        # Of two equal builds only the first is checked, so the likelier to run here goes first.
        for recipe in reversed(request.recipes):
            variant = folder / variant_folder(recipe.name)
            variant.mkdir(parents=True)
            say(f"making the variant {recipe.name}")
            with _reported_for(f"{path}, for {recipe.name}"):
                compilation.write(recipe, variant)
        with _reported_for(path), step("merging the variants"):
            merge_variants(folder, request.recipes)


def _warn_of_shadowed_recipes(recipes: Sequence[Recipe]) -> None:
    taken: dict[str, Recipe] = {}
    for recipe in recipes:
        if (better := taken.setdefault(recipe.platform.name, recipe)) != recipe:
            warn(
                f"{recipe.name} will be loaded only by its name, because {better.name} runs on the "
                "same CPUs and is more exact"
            )


class _Compilation:
    """A model that has been read and converted, once for all the recipes."""

    def __init__(self, path: Path, request: Request) -> None:
        self._dumps = request.dumps
        # The metadata describes the user's model, and all else works on the one that takes frames.
        self._original = load_onnx(path)
        model, self._fittings = sized_and_framed(self._original.model, request.dims, request.frames)
        self._source = source = replace(self._original, model=model)
        if request.executor == "graph" and (dynamic := open_dimensions(model)):
            options = " ".join(f"--dim {name}=SIZE" for name in dynamic)
            raise CompileError(f"the graph executor needs fixed dimensions; add {options}")
        if any(recipe.precision == Precision.FP32 for recipe in request.recipes):
            require_storable(source.weight_bytes())
        specs = input_specs(model)
        self._calibration = read_samples(request.calibration, specs) if request.calibration else []
        self._given = read_samples(request.inputs, specs) if request.inputs else []
        for samples in (self._calibration, self._given):
            require_frames(self._fittings, [spec.name for spec in specs], samples)

        with step(f"converting {len(model.graph.node)} nodes"):
            self._network = convert(model, source.data_folder)
        for dump in self._dumps.values():
            write_converted_graph(dump, self._network)
        self._writer = ModelWriter(
            self._network, source, request.executor, self._calibration, self._given
        )
        self._is_fleet = request.is_fleet
        self._hints: dict[Block, Sequence[object]] = {}
        # The folders that have been checked, by the digests of their kernels and weights.
        self._checked: dict[tuple[str, ...], Path] = {}

    @cached_property
    def _reference(self) -> Reference:
        return Reference(self._source.model, self._source.data_folder)

    def write(self, recipe: Recipe, folder: Path) -> None:
        """Makes `folder` an ordinary model, with its cases and without a manifest."""
        network = self._network
        compiled = self._writer.write(recipe, folder)
        if dump := self._dumps.get(recipe):
            write_dump(dump, network, compiled.stages, compiled.written, recipe.platform)
        twin = self._equal_build(folder) if self._is_fleet else None
        with step("checking the result"):
            graph = compiled.stages.last
            if graph not in self._hints:
                samples = self._given or self._calibration
                self._hints[graph] = input_hints(network, graph, self._reference, samples)
            describe(network, self._original, recipe, compiled, self._hints[graph], folder)
            describe_frames(self._fittings, folder)
            if twin is None:
                self._check(recipe, compiled, folder)
                return
            say(f"its kernels and weights are those of {twin.name}, whose check holds for it too")
            if (twin / "cases").exists():
                shutil.copytree(twin / "cases", folder / "cases")

    def _equal_build(self, folder: Path) -> Path | None:
        """An earlier variant with the same files, as when a back end's extensions go unused."""
        digests = tuple(file_digest(file, "sha256") for file in sorted(folder.iterdir()))
        first = self._checked.setdefault(digests, folder)
        return None if first == folder else first

    def _check(self, recipe: Recipe, compiled: Compiled, folder: Path) -> None:
        subject = Subject(
            network=self._network,
            reference=self._reference,
            stages=compiled.stages,
            precision=compiled.precision,
            platform=recipe.platform,
            written=compiled.written,
            folder=folder,
        )
        if recipe.precision == Precision.INT8:
            check(subject, self._given, self._calibration)
        else:
            # Beside an int8 variant, the others are checked on a real sample too.
            check(subject, self._given or [*islice(self._calibration, 1)], [])


@contextmanager
def _reported_for(path: Path | str) -> Iterator[None]:
    """Whatever goes wrong is a `CompileError` that names the model. Its cause has the details."""
    try:
        yield
    except CompileError as error:
        raise CompileError(f"{path}: {error}") from error
    except (UnsupportedError, InvalidError, NotFixedError) as error:
        raise CompileError(f"{path}: {reason_for(error, [])}") from error
    except MemoryError as error:
        raise CompileError(f"{path}: there is too little memory to compile it") from error
    except OSError:
        raise
    except Exception as error:
        raise CompileError(
            f"{path}: the compiler failed, which is its own fault and not the model's; "
            "--verbose shows where"
        ) from error
