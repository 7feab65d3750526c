"""The runtime of Apache's newest TVM wheel, for the benchmark."""

import shutil
import sysconfig
from pathlib import Path


def build(folder: Path) -> None:
    packages = Path(sysconfig.get_path("platlib"))
    shutil.copy(packages / "tvm/lib/libtvm_runtime.so", folder)
    shutil.copy(packages / "tvm_ffi/lib/libtvm_ffi.so", folder)
