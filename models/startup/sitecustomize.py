"""Lets a script under `python3 -m models python` import TVM as it likes, and whenever it likes."""

import sys
from pathlib import Path


class _PrepareForTvm:
    """A finder that finds nothing, but is asked first."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name == "tvm":
            from models.stock_tvm.preparation import prepare_for_tvm

            prepare_for_tvm()


# The environments beside it have releases that need no preparation.
if Path(sys.prefix).name == "python":
    sys.meta_path.insert(0, _PrepareForTvm())
