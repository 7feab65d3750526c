"""The pinned Python environment in which everything but the bootstrap runs."""

import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

from models import cache, prerequisites
from models.errors import ToolError
from models.paths import ENVIRONMENT, PACKAGE, ROOT
from models.progress import step

_REQUIREMENTS = PACKAGE / "requirements.txt"
_DEV_REQUIREMENTS = PACKAGE / "requirements-dev.txt"
_VERIFIER_HOOK = PACKAGE / "compiler" / "verifier_hook.c"
_INTERPRETER = ENVIRONMENT / "bin" / "python"


def toolchain_key() -> str:
    """Changes whenever the environment could compile a model differently."""
    return hashlib.sha256(_REQUIREMENTS.read_bytes() + _VERIFIER_HOOK.read_bytes()).hexdigest()


def interpreter() -> Path:
    """The environment's Python, installed on first use."""
    # A virtual environment records its own path, so it is made in place, and anew after a move.
    key = f"{toolchain_key()}\n{ENVIRONMENT}\n{_DEV_REQUIREMENTS.read_text()}"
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
        "PYTHONPATH": str(ROOT),
        # Importing TVM takes seconds without bytecode, so keep some, outside the source tree.
        "PYTHONDONTWRITEBYTECODE": "",
        "PYTHONPYCACHEPREFIX": str(ENVIRONMENT / "bytecode"),
        # Otherwise TVM tries to download tuning logs.
        "TOPHUB_LOCATION": "NONE",
    }


def _is_usable(key: str) -> bool:
    return cache.is_current(ENVIRONMENT, key) and _INTERPRETER.exists()


def _install() -> None:
    prerequisites.require_supported_host()
    python = prerequisites.find_python()
    cc = prerequisites.find_c_compiler("cc")
    shutil.rmtree(ENVIRONMENT, ignore_errors=True)
    with step(f"installing the compiler into {ENVIRONMENT} (about 1 GB, once)"):
        _run(
            [python, "-m", "venv", ENVIRONMENT],
            "missing prerequisite: Python's `venv` (on Debian or Ubuntu, install python3.11-venv)",
        )
        pip: list[str | Path] = [_INTERPRETER, "-m", "pip", "install", "--no-deps", "--no-compile"]
        _run(
            [*pip, "--only-binary=:all:", "-r", _REQUIREMENTS, "-r", _DEV_REQUIREMENTS],
            f"pip could not install {_REQUIREMENTS}; is PyPI reachable?",
        )
        _install_verifier_hook(cc)


def _install_verifier_hook(cc: str) -> None:
    """Have the interpreter load the hook as it starts, so that import order never matters."""
    library = ENVIRONMENT / "lib" / "verifier_hook.so"
    _run([cc, "-shared", "-fPIC", _VERIFIER_HOOK, "-o", library, "-ldl"], f"{cc} does not work")
    start_up = ENVIRONMENT / "lib" / "python3.11" / "site-packages" / "verifier_hook.pth"
    start_up.write_text(f"import ctypes; ctypes.CDLL({str(library)!r}, ctypes.RTLD_GLOBAL)\n")


def _run(command: list[str | Path], failure: str) -> None:
    if subprocess.run(command, stdout=sys.stderr, check=False).returncode != 0:
        raise ToolError(failure)
