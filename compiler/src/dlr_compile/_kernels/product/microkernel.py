"""The interface of a product's innermost step, and the layout of the panels that it reads."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from dlr_compile._codegen.integers import Integers
from dlr_compile._codegen.pointer import Pointer
from dlr_compile._codegen.scalar import Scalar
from dlr_compile._codegen.vector import Vector
from dlr_compile._formats.mapped import evict
from dlr_compile._plan.kernel import Kernel
from dlr_compile._plan.steps import Variant
from dlr_compile._sizes.functions import ceil_divide
from dlr_compile._sizes.polynomial import Size

# Larger weights are packed in slabs of about this size, so that they are never in memory twice.
_SLAB_BYTES = 32 << 20

# The type of a register of sums. Python before 3.13 has no defaults for type variables.
if TYPE_CHECKING:
    import typing_extensions

    Sums = typing_extensions.TypeVar("Sums", bound=Vector | Integers, default=Vector)
else:
    Sums = TypeVar("Sums")

# The variables that hold a tile's sums, for each of its rows.
Accumulators = list[list[Pointer]]


@dataclass(frozen=True)
class Panel:
    """As many columns of the right operand as one tile multiplies, for the whole depth."""

    start: Pointer
    # The number of elements from one term of the sum to the next, or from one block of terms.
    stride: Size
    columns: int
    # Whether whole vectors may be read past the last column.
    is_padded: bool = True
    # For a row of the tile, the address of the values that its sums start from, if not zero.
    initial: Callable[[int], Pointer] | None = None
    # Any steps that follow the last term. They get the tile's sums and the addresses of its rows.
    last_steps: Callable[[Accumulators, Sequence[Pointer]], None] | None = None


@dataclass(frozen=True)
class Microkernel(ABC, Generic[Sums]):
    """A tile's size, with the packing and the instruction that go with it."""

    rows: int
    columns: int
    # The number of a column's consecutive terms that lie side by side in a panel.
    terms: int = 1

    # Whether the sums may go through scratch on their way to the epilogue, which int32 do.
    can_be_staged: ClassVar[bool] = False

    @property
    def name(self) -> str:
        """What a kernel's name says of it."""
        return f"{self.rows}x{self.columns}"

    @property
    @abstractmethod
    def depth(self) -> int:
        """The number of terms that one turn of the innermost loop adds."""

    def products_in_instruction(self, lanes: int) -> int:
        """The number of products that one instruction adds, with so many floats in a register."""
        return lanes

    def panel_offset(self, term: Scalar, stride: Size) -> Scalar:
        """Where a step's first term lies in a panel that has this stride."""
        return term * stride

    @abstractmethod
    def start(self, kernel: Kernel, panel: Panel, row: int) -> list[Pointer]:
        """Makes the accumulators of one row."""

    @contextmanager
    def summing(self, kernel: Kernel, sums: Accumulators) -> Iterator[Accumulators]:
        """The accumulators as `step` takes them. They are by rows again afterwards."""
        yield sums

    @abstractmethod
    def step(
        self,
        kernel: Kernel,
        sums: Accumulators,
        rows: Sequence[Pointer],
        stride: Size,
        panel: Panel,
        count: int,
    ) -> None:
        """Adds the products of the first `count` terms. In a row, terms lie `stride` apart."""

    @abstractmethod
    def results(
        self, kernel: Kernel, panel: Panel, row: int, sums: list[Pointer]
    ) -> Iterator[tuple[int, int, Sums]]:
        """The finished vectors of one row, each after its first column and its number of lanes."""

    def variant(self, when: str = "when compiling", width: Size | None = None) -> Variant:
        """Describes a call that packs its right operand. A panel is a tile wide by default."""
        interleaved = f" with {self.terms} terms side by side" if self.terms > 1 else ""
        packing = f"panels of {width or self.columns} columns{interleaved}, {when}"
        return Variant(self.name, f"{self.rows} rows by {self.columns} columns", packing)


def pack_panels(matrices: NDArray[Any], width: int, terms: int = 1) -> NDArray[Any]:
    """Turns [batch, depth, columns] into [batch, panel, depth, width], with zeros at the edge.

    If `terms` is over 1, a panel's elements are in the order [depth / terms, width, terms].
    """
    slabs = matrices.nbytes // _SLAB_BYTES
    if slabs < 2:
        return _as_panels(matrices, width, terms)
    batch, depth, columns = matrices.shape
    panels = ceil_divide(columns, width)
    packed = np.empty((batch, panels, depth, width), matrices.dtype)
    # Slabs are cut along the axis that is outermost in memory, so each page is read for one only.
    is_transposed = abs(matrices.strides[2]) > abs(matrices.strides[1])
    count = panels if is_transposed else depth // terms
    step = max(1, count // slabs)
    for first in range(0, count, step):
        if is_transposed:
            slab = matrices[:, :, first * width : (first + step) * width]
            packed[:, first : first + step] = _as_panels(slab, width, terms)
        else:
            rows = slice(first * terms, (first + step) * terms)
            packed[:, :, rows] = _as_panels(matrices[:, rows], width, terms)
        evict(matrices)
    return packed


def _as_panels(matrices: NDArray[Any], width: int, terms: int) -> NDArray[Any]:
    batch, depth, columns = matrices.shape
    if columns % width:
        matrices = np.pad(matrices, [(0, 0), (0, 0), (0, -columns % width)])
    split = matrices.reshape(batch, depth // terms, terms, -1, width).transpose(0, 3, 1, 4, 2)
    return np.ascontiguousarray(split).reshape(batch, -1, depth, width)
