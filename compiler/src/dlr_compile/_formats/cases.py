"""Test cases, as `dlr test` reads them: `cases/CASE/input_N.npy` and `output_N.npy`."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


@dataclass(frozen=True)
class Tolerances:
    rtol: float
    atol: float


def write_case(
    folder: Path,
    name: str,
    inputs: Sequence[Array],
    outputs: Sequence[Array],
    tolerances: Tolerances | None = None,
) -> None:
    case = folder / "cases" / name
    case.mkdir(parents=True)
    for role, arrays in (("input", inputs), ("output", outputs)):
        for position, array in enumerate(arrays):
            np.save(case / f"{role}_{position}.npy", np.asarray(array, order="C"))
    if tolerances is not None:
        (case / "tolerances.json").write_text(json.dumps(asdict(tolerances)) + "\n")


def read_arrays(case: Path, role: str) -> list[Array]:
    """The arrays of one role, `input` or `output`, by position."""
    count = len(list(case.glob(f"{role}_*.npy")))
    return [np.load(case / f"{role}_{position}.npy") for position in range(count)]
