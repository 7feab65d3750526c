"""The pinned Python environment in which everything but the bootstrap runs."""

import hashlib
import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

from dlr_compile._prerequisites import find_c_compiler, require_supported_host
from dlr_compile._progress import step
from models import cache
from models.errors import ToolError
from models.paths import COMPILER_SOURCES, ENVIRONMENT, PACKAGE, ROOT

_REQUIREMENTS = PACKAGE / "requirements.txt"
_DEV_REQUIREMENTS = PACKAGE / "requirements-dev.txt"
_VERIFIER_HOOK = COMPILER_SOURCES / "dlr_compile" / "_verifier_hook.c"
_INTERPRETER = ENVIRONMENT / "bin" / "python"
_MINOR_VERSIONS = range(10, 15)  # of Python 3, for which TVM has wheels


def toolchain_key() -> str:
    """Changes whenever the environment could compile a model differently."""
    return hashlib.sha256(_REQUIREMENTS.read_bytes() + _VERIFIER_HOOK.read_bytes()).hexdigest()


def interpreter() -> Path:
    """The environment's Python, installed on first use."""
    # A virtual environment records its own path, so it is made in place, and anew after a move.
    key = f"{_REQUIREMENTS.read_text()}\n{ENVIRONMENT}\n{_DEV_REQUIREMENTS.read_text()}"
    if not _is_usable(key):
        with cache.locked(ENVIRONMENT):
            if not _is_usable(key):
                _install()
                cache.mark_current(ENVIRONMENT, key)
    return _INTERPRETER


def variables() -> dict[str, str]:
    """The process environment for the pinned interpreter."""
    return {
        **os.environ,
        "PYTHONPATH": os.pathsep.join(map(str, (ROOT, COMPILER_SOURCES, PACKAGE / "startup"))),
        # Importing TVM takes seconds without bytecode, so keep some, outside the source tree.
        "PYTHONDONTWRITEBYTECODE": "",
        "PYTHONPYCACHEPREFIX": str(ENVIRONMENT / "bytecode"),
    }


def find_python() -> str:
    """This Python if the pinned wheels are built for it, or else one on PATH."""
    if sys.version_info[1] in _MINOR_VERSIONS:
        return sys.executable
    for minor in reversed(_MINOR_VERSIONS):
        path = shutil.which(f"python3.{minor}")
        # A version manager's shim can be on PATH without the interpreter behind it.
        if path and not subprocess.run([path, "-V"], capture_output=True, check=False).returncode:
            return path
    raise ToolError(
        f"missing prerequisite: Python 3.{_MINOR_VERSIONS[0]} to 3.{_MINOR_VERSIONS[-1]} "
        f"is not on PATH (this is Python {platform.python_version()})"
    )


def _is_usable(key: str) -> bool:
    return cache.is_current(ENVIRONMENT, key) and _INTERPRETER.exists()


def _install() -> None:
    require_supported_host()
    find_c_compiler("cc")
    python = find_python()
    shutil.rmtree(ENVIRONMENT, ignore_errors=True)
    with step(f"installing the compiler into {ENVIRONMENT} (about 1 GB, once)"):
        _run(
            [python, "-m", "venv", ENVIRONMENT],
            "missing prerequisite: Python's `venv` (on Debian or Ubuntu, install python3-venv)",
        )
        pip: list[str | Path] = [_INTERPRETER, "-m", "pip", "install", "--no-deps", "--no-compile"]
        _run(
            [*pip, "--only-binary=:all:", "-r", _REQUIREMENTS, "-r", _DEV_REQUIREMENTS],
            f"pip could not install {_REQUIREMENTS}; is PyPI reachable?",
        )


def _run(command: list[str | Path], failure: str) -> None:
    if subprocess.run(command, stdout=sys.stderr, check=False).returncode != 0:
        raise ToolError(failure)
