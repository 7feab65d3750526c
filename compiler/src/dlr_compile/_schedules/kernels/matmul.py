"""Matrix products, blocked for the caches. A dense convolution is one whose rows overlap."""

from __future__ import annotations

from dataclasses import dataclass
from math import prod

import numpy as np

from dlr_compile._schedules.codegen.kernel import Kernel
from dlr_compile._schedules.codegen.values import Index, Integer, Vector
from dlr_compile._schedules.cpu import L1_FLOATS, L2_FLOATS, LANES, ceil_div
from dlr_compile._schedules.kernels.epilogue import Epilogue
from dlr_compile._schedules.kernels.rows import contiguous, offset_of
from dlr_compile._schedules.kernels.tile import (
    Depth,
    Panel,
    Prefetch,
    TileShape,
    best_tile,
    multiply_tile,
    pack_panels,
)
from dlr_compile._schedules.view import Floats, Shape, View


@dataclass(frozen=True)
class LeftMatrices:
    """A batch of matrices whose rows, and whose depth, may each span several axes of `data`."""

    data: View
    batch: int
    batch_stride: int
    row_extents: Shape
    row_strides: Shape
    depth: Depth

    @staticmethod
    def of_matrices(view: View) -> LeftMatrices:
        batch, rows, depth = view.shape
        batch_stride, row_stride, step = view.strides
        return LeftMatrices(
            view, batch, batch_stride, (rows,), (row_stride,), Depth((depth,), (step,))
        )

    @property
    def rows(self) -> int:
        return prod(self.row_extents)


@dataclass(frozen=True)
class RightMatrices:
    """A batch of matrices, cut into panels as wide as `tile`."""

    data: View
    columns: int
    tile: TileShape
    batch_stride: int
    panel_stride: int
    step: int
    packed: bool
    bias: View | None = None

    @staticmethod
    def of_weights(weights: Floats, rows: int, bias: Floats | None = None) -> RightMatrices:
        """`weights` is [batch, depth, columns], and `bias` [batch, columns].

        A batch of one serves every matrix of the left side.
        """
        columns = weights.shape[2]
        tile = best_tile(rows, columns)
        width = min(tile.columns, ceil_div(columns, LANES) * LANES)
        packed = View.of_array(pack_panels(weights, width))
        biases = None
        if bias is not None and bias.any():
            biases = View.of_array(np.pad(bias, [(0, 0), (0, -columns % LANES)]))
        batch_stride, panel_stride, step, _ = packed.strides
        if len(weights) == 1:
            batch_stride = 0
            biases = biases and biases.broadcast(biases.shape)
        return RightMatrices(packed, columns, tile, batch_stride, panel_stride, step, True, biases)

    @staticmethod
    def of_matrices(view: View, rows: int) -> RightMatrices:
        if view.is_constant:
            return RightMatrices.of_weights(view.array(), rows)
        if view.strides[2] != 1:
            view = contiguous(view)
        tile = best_tile(rows, view.shape[2])
        return RightMatrices(
            view, view.shape[2], tile, view.strides[0], tile.columns, view.strides[1], False
        )

    @property
    def panels(self) -> int:
        return ceil_div(self.columns, self.tile.columns)

    def panel(self, kernel: Kernel, matrix: Index, index: Index, columns: int) -> Panel:
        start = kernel.read(self.data) + matrix * self.batch_stride + index * self.panel_stride
        bias = None
        if self.bias:
            bias = (
                kernel.read(self.bias) + matrix * self.bias.strides[0] + index * self.tile.columns
            )
        return Panel(start, self.step, columns, self.packed, bias)


def matmul(
    name: str, left: LeftMatrices, right: RightMatrices, epilogue: Epilogue, grouped: bool = False
) -> View:
    """The products as one matrix: stacked, or side by side if `grouped`."""
    return _Product(left, right, epilogue, grouped).build(name)


class _Product:
    """A task is one panel against one block of rows, which stays cached for the next panel."""

    def __init__(
        self, left: LeftMatrices, right: RightMatrices, epilogue: Epilogue, grouped: bool
    ) -> None:
        self._kernel = Kernel()
        self._left = left
        self._right = right
        self._epilogue = epilogue
        self._grouped = grouped
        self._depth = prod(left.depth.extents)
        self._width = right.columns * (left.batch if grouped else 1)
        self._tiles = ceil_div(left.rows, right.tile.rows)
        self._blocks = self._block_count()

    def _block_count(self) -> int:
        left = self._left
        right = self._right
        # The rows of a convolution overlap, so each adds less than its depth.
        row_floats = min(self._depth, 2 * abs(left.row_strides[-1]) or 1)
        if self._depth * right.columns <= L1_FLOATS // 2:
            rows = L1_FLOATS // 2 // (row_floats + right.columns)
        else:
            rows = L2_FLOATS * 3 // 4 // row_floats
            rows = min(rows, 32 * right.tile.rows)
        return ceil_div(self._tiles, max(1, rows // right.tile.rows))

    def build(self, name: str) -> View:
        kernel = self._kernel
        left = self._left
        right = self._right
        panel = kernel.task % right.panels
        outer = kernel.task // right.panels
        block = outer % self._blocks
        matrix = outer // self._blocks
        whole_panels, last_columns = divmod(right.columns, right.tile.columns)
        if whole_panels:
            with kernel.when(panel < whole_panels):
                self._block(matrix, block, panel, right.tile.columns)
        if last_columns:
            with kernel.when(panel.equals(whole_panels)):
                self._block(matrix, block, panel, last_columns)
        size = left.batch * left.rows * right.columns
        tasks = left.batch * self._blocks * right.panels
        shape = (size // self._width, self._width)
        return kernel.finish(name, shape, tasks, size * self._depth // LANES)

    def _block(self, matrix: Integer, block: Integer, index: Integer, columns: int) -> None:
        kernel = self._kernel
        height = self._right.tile.rows
        panel = self._right.panel(kernel, matrix, index, columns)
        first = block * self._tiles // self._blocks
        stop = (block + 1) * self._tiles // self._blocks
        whole_tiles, last_rows = divmod(self._left.rows, height)
        if whole_tiles:
            with kernel.loop(first, stop.at_most(whole_tiles)) as tile:
                prefetch = self._share_of_next_panel(panel, tile - first)
                self._tile(matrix, tile * height, height, index, panel, prefetch)
        if last_rows:
            with kernel.when(stop.equals(self._tiles)):
                prefetch = None if whole_tiles else self._share_of_next_panel(panel, first)
                self._tile(matrix, whole_tiles * height, last_rows, index, panel, prefetch)

    def _share_of_next_panel(self, panel: Panel, tile: Integer) -> Prefetch | None:
        """Large weights come from memory; each tile of a block fetches a part of the next panel."""
        right = self._right
        if not right.packed or prod(right.data.shape) <= L2_FLOATS // 2:
            return None
        sharers = max(1, self._left.rows // right.tile.rows // self._blocks)
        floats = ceil_div(panel.stride, sharers)
        return Prefetch(panel.start + right.panel_stride + tile * (floats * self._depth), floats)

    def _tile(
        self,
        matrix: Integer,
        top: Index,
        height: int,
        index: Integer,
        panel: Panel,
        prefetch: Prefetch | None,
    ) -> None:
        kernel = self._kernel
        left = self._left
        right = self._right
        data = kernel.read(left.data) + matrix * left.batch_stride
        rows = [
            data + offset_of(top + i, left.row_extents, left.row_strides) for i in range(height)
        ]
        first_row = top
        first_column = index * right.tile.columns
        if self._grouped:
            first_column = first_column + matrix * right.columns
        else:
            first_row = first_row + matrix * left.rows
        corner = kernel.output + first_row * self._width + first_column

        def store(row: int, column: int, lanes: int, sums: Vector) -> None:
            value = self._epilogue.apply(
                kernel, sums, first_row + row, first_column + column, lanes
            )
            (corner + (row * self._width + column)).store(value, lanes)

        multiply_tile(kernel, rows, left.depth, panel, store, prefetch)
