"""Fills one folder, in the pinned environment. `models.build` starts this."""

import importlib
import sys
from pathlib import Path

from models.catalogue import ENTRIES
from models.errors import exit_status
from models.paths import BUILT_MODELS


def _main() -> None:
    name, folder = sys.argv[1:]
    entry = ENTRIES[name]
    builder = importlib.import_module(f"models.builders.{entry.builder}")
    builder.build(Path(folder), *(BUILT_MODELS / need for need in entry.needs), **entry.options)


if __name__ == "__main__":
    sys.exit(exit_status(_main))
