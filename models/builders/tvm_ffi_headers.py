"""The headers of the calling convention that TVM has used since 0.21."""

import zipfile
from pathlib import Path

from models.downloads import pypi_wheel

_SHA256 = "2206cb58c78d842e2068dcaeb8605f0b46611a2fe4bcc719d91d9f6de9192d69"
_HEADERS = ("dlpack/dlpack.h", "tvm/ffi/c_api.h", "tvm/ffi/extra/c_env_api.h")


def build(folder: Path) -> None:
    with zipfile.ZipFile(pypi_wheel("apache-tvm-ffi", "0.1.16", _SHA256)) as wheel:
        for header in _HEADERS:
            path = folder / "include" / header
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(wheel.read(f"tvm_ffi/include/{header}"))
