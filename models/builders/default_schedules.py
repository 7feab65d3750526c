"""A network compiled with TVM's default schedules, to measure runtimes and not the compiler."""

import shutil
from pathlib import Path

import onnx

from dlr_compile._backend.export import export_model
from dlr_compile._formats.manifest import write_manifest
from dlr_compile._onnx.to_relay import import_onnx
from dlr_compile._recipes.platforms import PLATFORMS
from dlr_compile._request import Executor


def build(
    folder: Path, source: Path, back_end: str = "x86-64-v3", executor: Executor = "vm"
) -> None:
    platform = PLATFORMS[back_end]
    platform.require_c_compiler()
    network = import_onnx(onnx.load(source / "model.onnx"))
    export_model(network, platform, executor, folder)
    finish_folder(folder, source)


def finish_folder(folder: Path, source: Path) -> None:
    """Add the network's cases and labels, and the manifest."""
    shutil.copytree(source / "cases", folder / "cases")
    # libdlr refuses a folder with two JSON files, so a graph goes without labels.
    if (source / "labels.json").exists() and not any(folder.glob("*.json")):
        shutil.copy(source / "labels.json", folder)
    write_manifest(folder)
