"""The register tile at the heart of every matrix product and dense convolution."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from dlr_compile._schedules.codegen.kernel import Kernel
from dlr_compile._schedules.codegen.values import Index, Pointer, Vector
from dlr_compile._schedules.cpu import LANES, LINE_FLOATS, ceil_div
from dlr_compile._schedules.view import Floats

UNROLL = 4
# Two FMA units with a latency of four cycles: a tile with fewer sums is no faster.
SUMS_IN_FLIGHT = 8

# Takes a row and a column within the tile, the number of lanes, and the sums.
Store = Callable[[int, int, int, Vector], None]


@dataclass(frozen=True)
class TileShape:
    rows: int
    columns: int

    def cost(self, rows: int, columns: int) -> int:
        """FMA slots for each step of a product of this size, ragged edges included."""
        return sum(
            down * across * max(height * ceil_div(width, LANES), SUMS_IN_FLIGHT)
            for down, height in _pieces(rows, self.rows)
            for across, width in _pieces(columns, self.columns)
        )


# Twelve sums, which leaves four of the sixteen registers for operands.
TILE_SHAPES = (TileShape(6, 2 * LANES), TileShape(4, 3 * LANES))


def _pieces(total: int, size: int) -> list[tuple[int, int]]:
    return [(total // size, size), (int(total % size > 0), total % size)]


def best_tile(rows: int, columns: int) -> TileShape:
    return min(TILE_SHAPES, key=lambda shape: shape.cost(rows, columns))


def pack_panels(weights: Floats, width: int) -> Floats:
    """[batch, depth, columns] as [batch, panel, depth, width]: the order a tile reads it in."""
    batch, depth, columns = weights.shape
    padded = np.pad(weights, [(0, 0), (0, 0), (0, -columns % width)])
    return padded.reshape(batch, depth, -1, width).transpose(0, 2, 1, 3)


@dataclass(frozen=True)
class Depth:
    """The axes that a product sums over, outermost first, with their strides in the left side."""

    extents: tuple[int, ...]
    strides: tuple[int, ...]


@dataclass(frozen=True)
class Panel:
    """A few columns of the right side."""

    start: Pointer
    stride: int
    columns: int
    # Whether whole vectors may be read past the last column.
    padded: bool = True
    # What the sums start from, and its step from row to row: none for a bias.
    initial: Pointer | None = None
    initial_stride: Index = 0


@dataclass(frozen=True)
class Prefetch:
    """Memory to request while a tile runs, `floats` more for each step."""

    start: Pointer
    floats: int


def multiply_tile(
    kernel: Kernel,
    rows: Sequence[Pointer],
    depth: Depth,
    panel: Panel,
    store: Store,
    prefetch: Prefetch | None = None,
) -> None:
    columns = [(c, min(LANES, panel.columns - c)) for c in range(0, panel.columns, LANES)]

    def initial(row: int, column: int) -> Vector:
        if panel.initial is None:
            return kernel.splat(0.0)
        return (panel.initial + row * panel.initial_stride + column).load()

    sums = [[kernel.vector_variable(initial(r, c)) for c, _ in columns] for r in range(len(rows))]

    def accumulate(left: Index, step: Index) -> None:
        line = panel.start + step * panel.stride
        right = [(line + c).load(LANES if panel.padded else lanes) for c, lanes in columns]
        for row, row_sums in zip(rows, sums, strict=True):
            factor = (row + left).broadcast()
            for total, vector in zip(row_sums, right, strict=True):
                total.store(factor.times_plus(vector, total.load()))

    def sweep(axis: int, left: Index, step: Index) -> None:
        extent = depth.extents[axis]
        stride = depth.strides[axis]
        if axis < len(depth.extents) - 1:
            with kernel.loop(0, extent) as position:
                sweep(axis + 1, left + position * stride, step * extent + position)
            return
        for start, count in kernel.chunks(extent, UNROLL):
            first = step * extent + start
            if prefetch:
                for ahead in range(0, prefetch.floats * count, LINE_FLOATS):
                    (prefetch.start + first * prefetch.floats + ahead).prefetch()
            for skipped in range(count):
                accumulate(left + (start + skipped) * stride, first + skipped)

    sweep(0, 0, 0)
    for row_index, row_sums in enumerate(sums):
        for (column, lanes), total in zip(columns, row_sums, strict=True):
            store(row_index, column, lanes, total.load())
