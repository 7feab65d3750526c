"""A network as `dlr-compile` compiles it."""

import shutil
from pathlib import Path

import dlr_compile
from models.builders.compiled_folder import finish_folder


def build(folder: Path, source: Path, recipe: str) -> None:
    first_case = min((source / "cases").iterdir())
    dlr_compile.compile(source / "model.onnx", folder, recipe=recipe, inputs=first_case)
    shutil.rmtree(folder / "cases")
    finish_folder(folder, source)
