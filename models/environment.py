"""The pinned Python environment in which everything but the bootstrap runs."""

import functools
import hashlib
import os
import platform
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from dlr_compile._prerequisites import find_c_compiler, require_supported_host
from dlr_compile._progress import step
from models import cache
from models.errors import ToolError
from models.paths import COMPILER_SOURCES, ENVIRONMENT, PACKAGE, ROOT

_REQUIREMENTS = PACKAGE / "requirements.txt"
_INTERPRETER = ENVIRONMENT / "bin" / "python"
_MINOR_VERSIONS = range(10, 15)  # of Python 3, for which all the packages have wheels
_PIP = "pip==26.3.1"
_INSTALL = ("install", "--quiet", "--no-deps", "--no-compile", "--only-binary=:all:")


def toolchain_key(groups: Sequence[str]) -> str:
    """Changes whenever the environment with these groups could make a model differently."""
    files = [_REQUIREMENTS, *map(requirements_of, groups)]
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


def requirements_of(group: str) -> Path:
    return PACKAGE / f"requirements-{group}.txt"


def interpreter(groups: Sequence[str] = ()) -> Path:
    """The environment's Python, with each `requirements-GROUP.txt`, installed on first use."""
    # A virtual environment records its own path, so it is made in place, and anew after a move.
    key = f"{_REQUIREMENTS.read_text()}\n{ENVIRONMENT}"
    if not _is_usable(key):
        with cache.locked(ENVIRONMENT):
            if not _is_usable(key):
                _create()
                cache.mark_current(ENVIRONMENT, key)
    for group in groups:
        requirements = requirements_of(group)
        add = functools.partial(_add, requirements)
        cache.ensure(ENVIRONMENT / "groups" / group, requirements.read_text(), add)
    return _INTERPRETER


def variables() -> dict[str, str]:
    """The process environment for the pinned interpreter."""
    return {
        **os.environ,
        "PYTHONPATH": os.pathsep.join(map(str, (ROOT, COMPILER_SOURCES, PACKAGE / "startup"))),
        # Imports take seconds without bytecode. Only what is imported gets any.
        "PYTHONDONTWRITEBYTECODE": "",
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


def _create() -> None:
    require_supported_host()
    find_c_compiler("cc")
    python = find_python()
    shutil.rmtree(ENVIRONMENT, ignore_errors=True)
    with step(f"installing the compiler into {ENVIRONMENT} (about 380 MB, once)"):
        _create_empty(python)
        _install(_REQUIREMENTS)


def _create_empty(python: str) -> None:
    failure = "missing prerequisite: Python's `venv` (on Debian or Ubuntu, install python3-venv)"
    _run([python, "-m", "venv", "--without-pip", ENVIRONMENT], failure)
    # Where Python has a pip that can do this, it takes a quarter of the time that `venv` would.
    command = [python, "-m", "pip", "--python", str(_INTERPRETER), *_INSTALL, _PIP]
    if subprocess.run(command, capture_output=True, check=False).returncode != 0:
        _run([python, "-m", "venv", ENVIRONMENT], failure)


def _add(requirements: Path, _record: Path) -> None:
    with step(f"installing {requirements.name}"):
        _install(requirements)


def _install(requirements: Path) -> None:
    _run(
        [_INTERPRETER, "-m", "pip", *_INSTALL, "-r", requirements],
        f"pip could not install {requirements}; is PyPI reachable?",
    )


def _run(command: list[str | Path], failure: str) -> None:
    if subprocess.run(command, env=variables(), stdout=sys.stderr, check=False).returncode != 0:
        raise ToolError(failure)
