"""Neo's `manifest`: a BLAKE2s digest of each file of a model."""

import hashlib
import json
from pathlib import Path


def write_manifest(folder: Path) -> None:
    """List the files directly in `folder`. Test cases are no part of the model."""
    files = [
        {"name": path.name, "hash": hashlib.blake2s(path.read_bytes()).hexdigest()}
        for path in sorted(folder.iterdir())
        if path.is_file() and path.name != "manifest" and not path.name.startswith(".")
    ]
    (folder / "manifest").write_text(json.dumps({"algorithm": "blake2s", "files": files}))
