"""Finds the programs that the tool cannot install by itself."""

import platform
import shutil
import subprocess
import sys

from models.errors import ToolError

_DEBIAN_PACKAGES = {
    "cc": "gcc",
    "aarch64-linux-gnu-gcc": "gcc-aarch64-linux-gnu",
    "arm-linux-gnueabihf-gcc": "gcc-arm-linux-gnueabihf",
}


def require_supported_host() -> None:
    found = f"{platform.machine()} {platform.system()}"
    if found != "x86_64 Linux":
        raise ToolError(f"the pinned TVM compiler needs x86_64 Linux, but this is {found}")


def find_c_compiler(name: str) -> str:
    path = shutil.which(name)
    if path is None:
        raise ToolError(
            f"missing prerequisite: the C compiler `{name}` is not on PATH "
            f"(on Debian or Ubuntu, install {_DEBIAN_PACKAGES[name]})"
        )
    return path


def find_python() -> str:
    """A Python 3.11, the version that the pinned wheels are built for."""
    if sys.version_info[:2] == (3, 11):
        return sys.executable
    path = shutil.which("python3.11")
    # A version manager's shim can be on PATH without the interpreter behind it.
    if path is None or subprocess.run([path, "-V"], capture_output=True, check=False).returncode:
        raise ToolError(
            "missing prerequisite: Python 3.11 is not on PATH as `python3.11` "
            f"(this is Python {platform.python_version()})"
        )
    return path
