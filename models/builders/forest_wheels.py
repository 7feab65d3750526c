"""The wheels of XGBoost and of old releases of Treelite.

Only the builders of forests want them, and the releases of Treelite exclude each other. So they
stay out of the environment, and are unpacked for one build.
"""

import collections.abc
import contextlib
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from models.downloads import fetch_once


class _Wheel(NamedTuple):
    requirement: str
    sha256: str
    python: str = "3.11"  # a version of Python that pip finds this wheel for
    platform: str = "manylinux2014_x86_64"


_WHEELS = {
    # It has no extension module, so it works on any Python in spite of its tag.
    "treelite 0.32": [
        _Wheel(
            "treelite==0.32",
            "5956ab5f260602825b49621d7b6cdfc467be0eea9201a92960a2c7c91f08a687",
            python="3.6",
        )
    ],
    "treelite 0.93": [
        _Wheel("treelite==0.93", "840df262eca4845bbdeb0fe9228614207307855ff073dd7476e4ac1a427c6c66")
    ],
    "treelite 1.3": [
        _Wheel(
            "treelite==1.3.0", "ca8469f2faff7903b37e3f76d31831fd94864371d81f6b0e66c07d978214f9e3"
        ),
        _Wheel(
            "treelite_runtime==1.3.0",
            "9e4eba155cca7933fdd8017e26c31ed839f57f32ef3b5421ac36067ee2bf1fde",
        ),
    ],
    # It is from the last series that writes the binary format, which old Treelite reads.
    "xgboost": [
        _Wheel(
            "xgboost-cpu==2.1.4", "ac3281127b2f77f6c62e8699216b0974a1c4a442ee6162eb94256c01df7cd1f5"
        )
    ],
}


@contextlib.contextmanager
def importable(*names: str) -> Iterator[None]:
    """Lets the block import those packages, such as `treelite 0.93`."""
    if "treelite 0.32" in names:
        vars(collections)["Mapping"] = collections.abc.Mapping  # an alias that Python 3.10 dropped
    with tempfile.TemporaryDirectory() as scratch:
        for name in names:
            for wheel in _WHEELS[name]:
                with zipfile.ZipFile(_download(wheel)) as archive:
                    archive.extractall(scratch)
        sys.path[:0] = [scratch, *map(str, Path(scratch).glob("*.data/purelib"))]
        yield


def _download(wheel: _Wheel) -> Path:
    def fetch(folder: Path) -> Path:
        tags = [f"--python-version={wheel.python}", f"--platform={wheel.platform}"]
        pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", *tags]
        subprocess.run([*pip, wheel.requirement], cwd=folder, stdout=sys.stderr, check=True)
        return next(folder.glob("*.whl"))

    return fetch_once(f"{wheel.requirement} from PyPI", wheel.sha256, fetch)
