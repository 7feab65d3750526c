"""Finds the programs that the compiler cannot install by itself."""

import platform
import shutil

from dlr_compile._errors import CompileError

_DEBIAN_PACKAGES = {
    "cc": "gcc",
    "aarch64-linux-gnu-gcc": "gcc-aarch64-linux-gnu",
    "arm-linux-gnueabihf-gcc": "gcc-arm-linux-gnueabihf",
}


def require_supported_host() -> None:
    found = f"{platform.machine()} {platform.system()}"
    if found != "x86_64 Linux":
        raise CompileError(f"the compiler needs x86_64 Linux, but this is {found}")


def find_c_compiler(name: str) -> str:
    path = shutil.which(name)
    if path is None:
        raise CompileError(
            f"missing prerequisite: the C compiler `{name}` is not on PATH "
            f"(on Debian or Ubuntu, install {_DEBIAN_PACKAGES[name]})"
        )
    return path
