"""The 36 matrix products, one for each point, with weights transformed a slice at a time."""

import numpy as np

from dlr_compile._schedules.codegen.kernel import Kernel
from dlr_compile._schedules.codegen.values import Index, Integer, Vector
from dlr_compile._schedules.cpu import L2_FLOATS, LANES, LINE_FLOATS, ceil_div
from dlr_compile._schedules.kernels.tile import (
    Depth,
    Panel,
    Prefetch,
    best_tile,
    multiply_tile,
    pack_panels,
)
from dlr_compile._schedules.kernels.winograd.transforms import (
    POINTS,
    TAPS,
    Patches,
    transform_weights,
)
from dlr_compile._schedules.view import Floats, View

PATCHES_IN_BLOCK = 96
# So many input channels, transformed for one row of points, stay in the first-level cache.
CHANNELS_IN_SLICE = 64


def multiply_points(inputs: View, patches: Patches, weights: Floats) -> View:
    """A matrix of patches by output channels for each point, its rows padded to whole vectors."""
    return _Products(inputs, patches, weights).build()


class _Products:
    """A task multiplies one block of patches by one panel, at every point."""

    def __init__(self, inputs: View, patches: Patches, weights: Floats) -> None:
        kernel = Kernel()
        self._kernel = kernel
        self._inputs = inputs
        self._patches = patches
        outputs, self._channels = weights.shape[:2]
        self._tile = best_tile(patches.count, outputs)
        self._panels = ceil_div(outputs, self._tile.columns)
        self._width = ceil_div(outputs, LANES) * LANES
        self._tiles = ceil_div(patches.count, self._tile.rows)
        self._blocks = ceil_div(patches.count, PATCHES_IN_BLOCK)
        by_channel = weights.transpose(1, 2, 3, 0).reshape(1, -1, outputs)
        self._weights = View.of_array(pack_panels(by_channel, self._tile.columns)[0])
        self._channel_floats = TAPS * TAPS * self._tile.columns
        self._point_floats = CHANNELS_IN_SLICE * self._tile.columns + LINE_FLOATS
        self._transformed = kernel.scratch(POINTS * self._point_floats)
        self._zeros = kernel.table(np.zeros(self._tile.columns, np.float32))
        self._panel = kernel.task % self._panels
        self._panel_weights = kernel.read(self._weights) + self._panel * self._weights.strides[0]

    def build(self) -> View:
        kernel = self._kernel
        whole_panels, last_columns = divmod(self._width, self._tile.columns)
        for channel, depth in kernel.chunks(self._channels, CHANNELS_IN_SLICE):
            with kernel.loop(0, POINTS) as point_row:
                for row in range(POINTS):
                    with kernel.when(point_row.equals(row)):
                        self._transform(channel, depth, row)
                with kernel.when(self._panel < whole_panels):
                    self._multiply(channel, depth, point_row, self._tile.columns)
                if last_columns:
                    with kernel.when(self._panel.equals(whole_panels)):
                        self._multiply(channel, depth, point_row, last_columns)
        shape = (POINTS**2, self._patches.plane(self._width))
        work = shape[0] * shape[1] * self._channels // LANES
        return kernel.finish("winograd_matmul", shape, self._blocks * self._panels, work)

    def _transform(self, first_channel: Index, depth: int, point_row: int) -> None:
        width = self._tile.columns
        with self._kernel.loop(0, depth) as channel:
            for column in range(0, width, LANES):
                source = self._panel_weights + (channel + first_channel) * self._channel_floats
                taps = [(source + (tap * width + column)).load() for tap in range(TAPS * TAPS)]
                row = [transform_weights(taps[x::TAPS])[point_row] for x in range(TAPS)]
                target = self._transformed + channel * width + column
                for x, value in enumerate(transform_weights(row)):
                    (target + x * self._point_floats).store(value)

    def _multiply(self, channel: Index, depth: int, point_row: Integer, columns: int) -> None:
        kernel = self._kernel
        height = self._tile.rows
        block = kernel.task // self._panels
        first = block * self._tiles // self._blocks
        stop = (block + 1) * self._tiles // self._blocks
        whole_tiles, last_rows = divmod(self._patches.count, height)

        def multiply(x: Integer, tile: Integer, rows: int) -> None:
            point = point_row * POINTS + x
            top = tile * height
            prefetch = self._share_of_next_slice(channel, depth, point, tile - first)
            source = kernel.read(self._inputs) + point * self._inputs.strides[0]
            source = source + top * self._channels + channel
            target = kernel.output + point * self._patches.plane(self._width)
            target = target + top * self._width + self._panel * self._tile.columns

            def store(row: int, column: int, lanes: int, sums: Vector) -> None:
                (target + (row * self._width + column)).store(sums, lanes)

            # Every slice but the first adds to what the earlier ones stored.
            is_first = kernel.integer(channel).equals(0)
            panel = Panel(
                self._transformed + x * self._point_floats,
                self._tile.columns,
                columns,
                initial=self._zeros.if_set_else(is_first, target),
                initial_stride=is_first.choose(0, self._width),
            )
            starts = [source + row * self._channels for row in range(rows)]
            multiply_tile(kernel, starts, Depth((depth,), (1,)), panel, store, prefetch)

        with kernel.loop(0, POINTS) as x:
            with kernel.loop(first, stop.at_most(whole_tiles)) as tile:
                multiply(x, tile, height)
            if last_rows:
                with kernel.when(stop.equals(self._tiles)):
                    multiply(x, stop - 1, last_rows)

    def _share_of_next_slice(
        self, channel: Index, depth: int, point: Integer, tile: Integer
    ) -> Prefetch | None:
        if self._weights.strides[0] * self._panels <= L2_FLOATS // 2:
            return None
        tiles = self._tiles // self._blocks
        floats = ceil_div(self._channel_floats, POINTS**2 * tiles)
        start = self._panel_weights + (channel + depth) * self._channel_floats
        return Prefetch(start + (point * tiles + tile) * (floats * depth), floats)
