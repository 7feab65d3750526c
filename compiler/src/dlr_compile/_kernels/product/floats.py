"""The microkernels for float32 sums, and the choice of their tiles."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from numpy.typing import NDArray

from dlr_compile._codegen.pointer import Pointer
from dlr_compile._codegen.target import Feature, Target
from dlr_compile._codegen.vector import Vector, first_lanes
from dlr_compile._codegen.vector_math import across_lanes
from dlr_compile._kernels.product.microkernel import Accumulators, Microkernel, Panel, pack_panels
from dlr_compile._plan.kernel import Kernel
from dlr_compile._sizes.functions import ceil_divide
from dlr_compile._sizes.polynomial import Size

# Two FMA units with a latency of four cycles need so many independent sums to stay busy.
SUMS_IN_FLIGHT = 8
# The number of rows to expect if it is open. It is often a few tokens, and many suit any tile.
LIKELY_ROWS = 32
# Adding up a vector's lanes takes about as long as so many multiplications.
FOLDING_COST = 10
# The narrow microkernel is chosen if it does less than this share of the other's work.
WORTHWHILE = 0.75

# The rows and vectors of the tiles, by the number of registers. A quarter is left for operands.
_SHAPES = {16: ((6, 2), (4, 3)), 32: ((6, 4), (8, 3), (12, 2))}
# The same for 32 registers, where each row needs one more for its terms.
_SHAPES_BY_LANE = ((5, 4), (7, 3), (8, 2))


@dataclass(frozen=True)
class FloatSums(Microkernel[Vector]):
    """The base of the microkernels whose sums are floats, with a column in each lane."""

    def start(self, kernel: Kernel, panel: Panel, row: int) -> list[Pointer]:
        return [
            kernel.vector_variable(
                (panel.initial(row) + column).load() if panel.initial else kernel.splat(0.0)
            )
            for column, _ in _vectors(kernel, panel)
        ]

    def results(
        self, kernel: Kernel, panel: Panel, row: int, sums: list[Pointer]
    ) -> Iterator[tuple[int, int, Vector]]:
        for (column, lanes), slot in zip(_vectors(kernel, panel), sums, strict=True):
            yield column, lanes, slot.load()


@dataclass(frozen=True)
class OuterProduct(FloatSums):
    """Broadcasts a term of each row, and multiplies it by the vectors of a panel's columns."""

    @property
    def depth(self) -> int:
        return 4

    def cost(self, lanes: int, rows: int, columns: int) -> int:
        """The FMA slots for each term of a product of this size, ragged edges included."""
        return sum(
            down * across * max(height * ceil_divide(width, lanes), SUMS_IN_FLIGHT)
            for down, height in _pieces(rows, self.rows)
            for across, width in _pieces(columns, self.columns)
        )

    def narrowed_to(self, target: Target, columns: Size) -> OuterProduct:
        """This tile, without the vectors that a product with so many columns leaves empty."""
        if not isinstance(columns, int):
            return self
        return replace(self, columns=min(self.columns, target.whole_vectors(columns)))

    def pack(self, target: Target, matrices: NDArray[Any]) -> NDArray[Any]:
        return pack_panels(matrices, self.narrowed_to(target, matrices.shape[2]).columns)

    def step(
        self,
        kernel: Kernel,
        sums: Accumulators,
        rows: Sequence[Pointer],
        stride: Size,
        panel: Panel,
        count: int,
    ) -> None:
        totals = [[slot.load() for slot in slots] for slots in sums]
        fetched = []
        if kernel.target.has(Feature.FMA_BY_LANE) and (stride, count) == (1, kernel.lanes):
            fetched = [start.load() for start in rows]
        for term in range(count):
            line = panel.start + term * panel.stride
            right = [
                (line + column).load(None if panel.is_padded else lanes)
                for column, lanes in _vectors(kernel, panel)
            ]
            factors = (
                [terms.permuted([term] * kernel.lanes) for terms in fetched]
                if fetched
                else ((start + term * stride).broadcast() for start in rows)
            )
            for factor, row in zip(factors, totals, strict=True):
                row[:] = [factor.times_plus(*pair) for pair in zip(right, row, strict=True)]
        for slots, row in zip(sums, totals, strict=True):
            for slot, total in zip(slots, row, strict=True):
                slot.store(total)


@dataclass(frozen=True)
class Narrow(Microkernel[Vector]):
    """For too few columns to fill a vector: the lanes lie along the depth, and are added last."""

    @property
    def name(self) -> str:
        return f"{super().name}_narrow"

    @property
    def depth(self) -> int:
        return self.terms

    def pack(self, target: Target, matrices: NDArray[Any]) -> NDArray[Any]:
        return pack_panels(matrices, self.columns, self.terms)

    def start(self, kernel: Kernel, panel: Panel, row: int) -> list[Pointer]:
        return [kernel.vector_variable(kernel.splat(0.0)) for _ in range(self.columns)]

    def step(
        self,
        kernel: Kernel,
        sums: Accumulators,
        rows: Sequence[Pointer],
        stride: Size,
        panel: Panel,
        count: int,
    ) -> None:
        right = [(panel.start + column * self.terms).load() for column in range(self.columns)]
        for row, slots in zip(rows, sums, strict=True):
            left = row.load()
            for factors, slot in zip(right, slots, strict=True):
                slot.store(left.times_plus(factors, slot.load()))

    def results(
        self, kernel: Kernel, panel: Panel, row: int, sums: list[Pointer]
    ) -> Iterator[tuple[int, int, Vector]]:
        totals, *others = (across_lanes(slot.load(), operator.add) for slot in sums)
        for column, total in enumerate(others, 1):
            totals = first_lanes(kernel, column).choose(totals, total)
        yield 0, self.columns, totals + panel.initial(row).load() if panel.initial else totals


def best_tile(target: Target, rows: Size, columns: Size) -> OuterProduct:
    """The tile that wastes least at the edges of a product with so many rows and columns."""
    shapes = [*(_SHAPES_BY_LANE if target.has(Feature.FMA_BY_LANE) else _SHAPES[target.registers])]
    if isinstance(rows, int) and rows <= 2:
        shapes.append((rows, SUMS_IN_FLIGHT // rows))
    if isinstance(columns, int) and columns <= target.lanes:
        shapes.append((SUMS_IN_FLIGHT, 1))
    tiles = (OuterProduct(height, vectors * target.lanes) for height, vectors in shapes)
    # Open columns are taken as a number that every tile divides.
    sizes = (
        rows if isinstance(rows, int) else LIKELY_ROWS,
        columns if isinstance(columns, int) else 24 * target.lanes,
    )
    return min(tiles, key=lambda tile: tile.cost(target.lanes, *sizes)).narrowed_to(target, columns)


def narrow_tile(target: Target, depth: int, columns: int, run: int) -> Narrow | None:
    """The narrow microkernel, if it pays. The left terms lie side by side in runs of `run`."""
    lanes = target.lanes
    if run % lanes or columns * (depth // lanes + FOLDING_COST) >= WORTHWHILE * depth:
        return None
    rows = min(SUMS_IN_FLIGHT, (target.registers - 1) // columns - 1)
    return Narrow(max(1, rows), columns, terms=lanes)


def _vectors(kernel: Kernel, panel: Panel) -> list[tuple[int, int]]:
    """The first column and the number of lanes of each vector across a panel."""
    starts = range(0, panel.columns, kernel.lanes)
    return [(start, min(kernel.lanes, panel.columns - start)) for start in starts]


def _pieces(total: int, size: int) -> list[tuple[int, int]]:
    """The number and the length of the whole pieces of `total`, and then of its remainder."""
    return [(total // size, size), (1 if total % size else 0, total % size)]
