"""Where the C library is, for scripts that call it through `ctypes`."""

import logging
import os
from pathlib import Path


class DLRLibraryNotFound(Exception):  # noqa: N818 (DLR's name)
    """The package was installed without its C library."""


def find_lib_path(
    model_path: str | os.PathLike[str] | None = None,
    use_default_dlr: bool = True,
    logger: logging.Logger | None = None,
) -> str:
    """The `libdlr.so` of this package, even if the model has one of its own."""
    path = Path(__file__).absolute().with_name("libdlr.so")
    if not path.is_file():
        raise DLRLibraryNotFound(f"{path} is missing: install dlr-rs with pip, which builds it")
    if logger is not None:
        logger.info("using the C library %s", path)
    return str(path)
