"""Amazon's library, from the last wheel that has it."""

import zipfile
from pathlib import Path

from models.downloads import pypi_wheel

_SHA256 = "cb9672db941537567005d6c5ea98a03ede8ca4c8f8c51db4fcfa49d83d3c75cf"


def build(folder: Path) -> None:
    # Only unzipped: importing the Python package would send telemetry.
    with zipfile.ZipFile(pypi_wheel("dlr", "1.6.0", _SHA256)) as wheel:
        (folder / "libdlr.so").write_bytes(wheel.read("dlr-1.6.0.data/data/dlr/libdlr.so"))
