"""`compiled.meta`: the names, types and shapes of a model's inputs and outputs."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path


@dataclass(frozen=True)
class TensorSpec:
    name: str
    dtype: str
    shape: tuple[int | None, ...]  # None is a dynamic dimension


def write_metadata(
    folder: Path,
    inputs: Sequence[TensorSpec],
    outputs: Sequence[TensorSpec],
    additions: Mapping[str, object] | None = None,
) -> None:
    document = {
        "Requirements": {"TargetDeviceType": "cpu"},
        "Model": {"Inputs": list(map(asdict, inputs)), "Outputs": list(map(asdict, outputs))},
        **(additions or {}),
    }
    (folder / "compiled.meta").write_text(json.dumps(document, indent=4) + "\n")
