"""maturin's build backend, with the C library put into the package first."""

import json
import shutil
import subprocess
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import maturin

_PROJECT = Path(__file__).resolve().parent.parent
_C_LIBRARY = _PROJECT / "src" / "dlr" / "libdlr.so"

Settings = Mapping[str, Any] | None

prepare_metadata_for_build_wheel = maturin.prepare_metadata_for_build_wheel


class UnsupportedOperation(Exception):  # noqa: N818 (PEP 517 names it)
    pass


def build_wheel(
    wheel_directory: str, config_settings: Settings = None, metadata_directory: str | None = None
) -> str:
    try:
        return _build(maturin.build_wheel, wheel_directory, config_settings, metadata_directory)
    finally:
        _C_LIBRARY.unlink(missing_ok=True)


def build_editable(
    wheel_directory: str, config_settings: Settings = None, metadata_directory: str | None = None
) -> str:
    return _build(maturin.build_editable, wheel_directory, config_settings, metadata_directory)


def build_sdist(sdist_directory: str, config_settings: Settings = None) -> str:
    raise UnsupportedOperation("dlr-rs builds only in a checkout of its repository: build a wheel")


def _build(build: Callable[..., str], *arguments: object) -> str:
    shutil.copy(_build_c_library(), _C_LIBRARY)
    return build(*arguments)


def _build_c_library() -> str:
    if shutil.which("cargo") is None:
        raise SystemExit("building dlr-rs needs Rust, and `cargo` is not on PATH")
    manifest = _PROJECT.parent / "dlr-capi" / "Cargo.toml"
    command = ["cargo", "build", "--release", "--lib", f"--manifest-path={manifest}"]
    messages = subprocess.check_output([*command, "--message-format=json-render-diagnostics"])
    for line in messages.splitlines():
        for file in json.loads(line).get("filenames", ()):
            if Path(file).name == "libdlr_capi.so":
                return str(file)
    raise SystemExit("Cargo made no libdlr_capi.so: dlr-rs runs only on Linux")
