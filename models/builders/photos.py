"""Sample photos from scikit-image: astronaut (public domain), chelsea and coffee (CC0)."""

import zipfile
from pathlib import Path

from models.downloads import pypi_wheel

_SHA256 = "74aa5518ccea28121f57a95374581d3b979839adc25bb03f289b1bc9b99c58af"


def build(folder: Path) -> None:
    with zipfile.ZipFile(pypi_wheel("scikit-image", "0.26.0", _SHA256)) as wheel:
        for name in ("astronaut.png", "chelsea.png", "coffee.png"):
            (folder / name).write_bytes(wheel.read(f"skimage/data/{name}"))
