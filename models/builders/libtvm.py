"""TVM's runtime library and the headers of its C ABI, from TVM's Python package."""

import shutil
import sysconfig
from pathlib import Path


def build(folder: Path) -> None:
    package = Path(sysconfig.get_path("platlib"), "tvm")
    shutil.copy(package / "libtvm_runtime.so", folder)
    shutil.copytree(package / "include/tvm/runtime", folder / "include/tvm/runtime")
    shutil.copytree(package / "3rdparty/dlpack/include/dlpack", folder / "include/dlpack")
