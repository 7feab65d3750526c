"""What a user asks for, checked as far as it can be without the model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import Literal, get_args

from dlr_compile._errors import CompileError
from dlr_compile._frames.options import Frames
from dlr_compile._recipes.recipe import Precision, Recipe

Executor = Literal["vm", "graph"]
EXECUTORS: tuple[Executor, ...] = get_args(Executor)
LARGEST_SIZE = 2**31 - 1


@dataclass(frozen=True)
class Request:
    """The arguments of `dlr_compile.compile`."""

    source: str
    output: Path
    # Distinct, and best first. More than one make a fleet.
    recipes: Sequence[Recipe]
    dims: Mapping[str, int]
    frames: Mapping[str, Frames]
    executor: Executor
    file: str | None
    calibration: Path | None
    inputs: Path | None
    force: bool
    dump: Path | None

    def __post_init__(self) -> None:
        if self.executor not in EXECUTORS:
            raise CompileError(f"expected the executor 'vm' or 'graph', found {self.executor!r}")
        for dimension, size in self.dims.items():
            if not is_size(size):
                raise CompileError(
                    f"dimension {dimension!r}: expected 1 to {LARGEST_SIZE}, found {size!r}"
                )
        for name, frames in self.frames.items():
            if not isinstance(frames, Frames):
                raise CompileError(
                    f"frames of input {name!r}: expected a dlr_compile.Frames, found {frames!r}"
                )
        if not self.recipes:
            raise CompileError("expected at least one recipe, found none")
        calibrating = [it.name for it in self.recipes if it.precision == Precision.INT8]
        if calibrating and self.calibration is None:
            raise CompileError(
                f"{calibrating[0]} needs --calibration DIR, with typical inputs of the model"
            )
        if not calibrating and self.calibration is not None:
            names = ", ".join(it.name for it in self.recipes)
            verb = "do" if self.is_fleet else "does"
            raise CompileError(
                f"{names} {verb} not calibrate; --inputs sets the test case's inputs"
            )

    @property
    def is_fleet(self) -> bool:
        return len(self.recipes) > 1

    @property
    def dumps(self) -> dict[Recipe, Path]:
        """The folder for the dump of each recipe, if dumps were asked for."""
        if self.dump is None:
            return {}
        return {it: self.dump / it.name if self.is_fleet else self.dump for it in self.recipes}


def is_size(size: object) -> bool:
    return isinstance(size, Integral) and 0 < int(size) <= LARGEST_SIZE
