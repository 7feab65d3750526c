"""A model compiled with its dimensions open, and checked on each case of its source."""

import shutil
from pathlib import Path

import dlr_compile
from dlr_compile._check.check import case_name
from models.errors import ToolError


def build(folder: Path, source: Path, recipe: str) -> None:
    dlr_compile.compile(source / "model.onnx", folder, recipe=recipe, inputs=source / "cases")
    checked = (folder / "cases").rename(folder / "checked")
    (folder / "cases").mkdir()
    for number, case in enumerate(sorted((source / "cases").iterdir())):
        stored = checked / case_name("onnxruntime", number)
        if not stored.exists():
            raise ToolError(f"{case}: no tolerance bridges the gap to onnxruntime's outputs")
        stored.rename(folder / "cases" / case.name)
    shutil.rmtree(checked)
