"""Builds the entries of the catalogue into `target/models`, each once for its recipe."""

import functools
import hashlib
import os
import subprocess
import sys
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from compiler.toolkit.reporting import step
from models import cache, environment, tensorflow_environment, torch_environment
from models.catalogue import CATALOGUE, ENTRIES, ZOO
from models.errors import ToolError
from models.paths import BUILT_MODELS, COMPILER_SOURCES, ROOT
from models.relax import releases
from models.source_digest import source_digest

_MOST_PARALLEL_BUILDS = 4  # each takes one core and up to 2 GB


def build_all(names: Sequence[str]) -> Iterator[Path]:
    _require_among(names, CATALOGUE)
    return _in_parallel(names)


def build_zoo(names: Sequence[str], variants: bool = False) -> Iterator[Path]:
    _require_among(names, ZOO)
    prefix = "zoo/variants_" if variants else "zoo/"
    return _in_parallel([prefix + name for name in names])


def build_zoo_sources(names: Sequence[str]) -> Iterator[Path]:
    _require_among(names, ZOO)
    return _in_parallel([f"zoo/onnx_{name}" for name in names])


def _require_among(names: Sequence[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            raise ToolError(f"no model is named {name!r}; there are: {', '.join(known)}")


def _in_parallel(names: Sequence[str]) -> Iterator[Path]:
    with ThreadPoolExecutor(min(len(os.sched_getaffinity(0)), _MOST_PARALLEL_BUILDS)) as pool:
        yield from pool.map(_build, names)


@functools.cache
def recipe_key(name: str) -> str:
    """An entry's cache key.

    It covers the toolchain, the builder's code and options, and the keys of the entries that it
    needs.
    """
    entry = ENTRIES[name]
    parts = [
        environment.toolchain_key(entry.requirements),
        source_digest(f"models.builders.{entry.builder}", [ROOT, COMPILER_SOURCES]),
        repr(sorted(entry.options.items())),
        *map(recipe_key, entry.needs),
    ]
    return hashlib.sha256("\n".join(parts).encode()).hexdigest()


def _build(name: str) -> Path:
    folder = BUILT_MODELS / name
    cache.ensure(folder, recipe_key(name), functools.partial(_run_builder, name))
    return folder


def _run_builder(name: str, folder: Path) -> None:
    python = _interpreter(ENTRIES[name].requirements)
    for need in ENTRIES[name].needs:
        _build(need)
    with step(f"building {name}"):
        command = [str(python), "-m", "models.builders", name, str(folder)]
        builder = subprocess.run(
            command, env=environment.variables(), stdout=sys.stderr, check=False
        )
        if builder.returncode != 0:
            raise ToolError(f"could not build {name}; the reason is above")


def _interpreter(groups: Sequence[str]) -> Path:
    if exporter := next((it for it in torch_environment.EXPORTERS if it in groups), None):
        return torch_environment.interpreter_with(exporter)
    if torch_environment.GROUP in groups:
        return torch_environment.interpreter()
    if tensorflow_environment.GROUP in groups:
        return tensorflow_environment.interpreter()
    if releases.group(releases.NEWEST) in groups:
        return releases.interpreter(releases.NEWEST)
    return environment.interpreter(groups)
