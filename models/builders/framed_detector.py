"""The detector, compiled to take RGB frames of any size."""

import shutil
from pathlib import Path

import dlr_compile
from compiler.toolkit.metadata import write_manifest


def build(folder: Path, source: Path, recipe: str) -> None:
    dlr_compile.compile(
        source / "model.onnx",
        folder,
        recipe=recipe,
        frames={"image_tensor": dlr_compile.Frames("rgb")},
        inputs=min((source / "cases").iterdir()),
    )
    shutil.copy(source / "labels.json", folder)
    write_manifest(folder)
