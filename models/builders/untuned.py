"""A network compiled with TVM's default schedules, to measure runtimes and not the compiler."""

import shutil
from pathlib import Path

import onnx

from models.compiler.export import Executor, export_model
from models.compiler.onnx_import import import_onnx
from models.compiler.platforms import PLATFORMS
from models.formats.manifest import write_manifest


def build(folder: Path, source: Path, back_end: str = "x86-64-v3", executor: str = "vm") -> None:
    platform = PLATFORMS[back_end]
    platform.require_c_compiler()
    network = import_onnx(onnx.load(source / "model.onnx"))
    export_model(network, platform, Executor(executor), folder)
    finish_folder(folder, source)


def finish_folder(folder: Path, source: Path) -> None:
    """Add the network's cases and labels, and the manifest."""
    shutil.copytree(source / "cases", folder / "cases")
    # libdlr refuses a folder with two JSON files, so a graph goes without labels.
    if (source / "labels.json").exists() and not any(folder.glob("*.json")):
        shutil.copy(source / "labels.json", folder)
    write_manifest(folder)
