"""The user's output folder: complete or untouched, and never replaced unasked."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from dlr_compile._errors import CompileError


@contextmanager
def staged_folder(destination: Path, replace: bool, sources: Sequence[Path]) -> Iterator[Path]:
    """An empty folder that becomes `destination` if the block succeeds."""
    destination = destination.resolve()
    try:
        _require_free(destination, replace, sources)
        destination.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".compiling-", dir=destination.parent) as scratch:
            fresh = Path(scratch, "new")
            fresh.mkdir()
            yield fresh
            _require_free(destination, replace, sources)  # compiling takes a while
            if destination.exists():
                destination.rename(Path(scratch, "old"))
            fresh.rename(destination)
    except OSError as error:
        raise CompileError(f"cannot write {destination}: {error}") from error


def _require_free(destination: Path, replace: bool, sources: Sequence[Path]) -> None:
    if not destination.exists():
        return
    if not destination.is_dir():
        raise CompileError(f"{destination}: expected a folder, found a file")
    if not any(destination.iterdir()):
        return
    if not (destination / "compiled.meta").is_file():
        raise CompileError(f"{destination} holds files and is no compiled model; name a new folder")
    if not replace:
        raise CompileError(f"{destination} already holds a model; pass --force to replace it")
    for source in sources:
        if source.resolve().is_relative_to(destination):
            raise CompileError(f"replacing {destination} would delete {source}; name a new folder")
