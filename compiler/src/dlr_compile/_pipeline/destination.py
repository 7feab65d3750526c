"""The user's output folder: complete or untouched, and never replaced unasked."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from dlr_compile._errors import CompileError


@contextmanager
def staged_folder(destination: Path, replace: bool, sources: Sequence[Path]) -> Iterator[Path]:
    """An empty folder that becomes `destination` if the block succeeds."""
    destination = destination.resolve()
    made: list[Path] = []
    try:
        _require_free(destination, replace, sources)
        made = [parent for parent in destination.parents if not parent.exists()]
        destination.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".compiling-", dir=destination.parent) as scratch:
            fresh = Path(scratch, "new")
            fresh.mkdir()
            yield fresh
            _require_free(destination, replace, sources)  # compiling takes a while
            _swap_in(fresh, destination, Path(scratch, "old"))
    except OSError as error:
        raise CompileError(f"cannot write {destination}: {error}") from error
    finally:
        with suppress(OSError):  # they are not empty, as after a success
            for parent in made:
                parent.rmdir()


def _swap_in(fresh: Path, destination: Path, aside: Path) -> None:
    try:
        if destination.exists():
            destination.rename(aside)
        fresh.rename(destination)
    finally:
        if aside.exists() and not destination.exists():
            aside.rename(destination)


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
