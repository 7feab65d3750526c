"""Neo's `manifest`: a BLAKE2s digest of each file of a model."""

import hashlib
import json
from pathlib import Path

_CHUNK_BYTES = 1 << 20


def file_digest(path: Path, algorithm: str) -> str:
    digest = hashlib.new(algorithm)
    with path.open("rb") as file:
        while chunk := file.read(_CHUNK_BYTES):
            digest.update(chunk)
    return digest.hexdigest()


def write_manifest(folder: Path) -> None:
    """List the files directly in `folder`. Test cases are no part of the model."""
    files = [
        {"name": path.name, "hash": file_digest(path, "blake2s")}
        for path in sorted(folder.iterdir())
        if path.is_file() and path.name != "manifest" and not path.name.startswith(".")
    ]
    (folder / "manifest").write_text(json.dumps({"algorithm": "blake2s", "files": files}))
