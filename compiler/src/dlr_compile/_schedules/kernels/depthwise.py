"""Windows that keep channels apart: depthwise convolution and max pooling.

Taps that fall on padding are left out of the code, so no padded copy is made.
"""

from collections.abc import Callable
from dataclasses import dataclass
from math import prod

import numpy as np

from dlr_compile._schedules.codegen.kernel import Kernel
from dlr_compile._schedules.codegen.values import Index, Integer, Pointer, Vector
from dlr_compile._schedules.cpu import LANES, ceil_div
from dlr_compile._schedules.kernels.epilogue import Epilogue
from dlr_compile._schedules.kernels.tile import SUMS_IN_FLIGHT
from dlr_compile._schedules.kernels.window import Axis
from dlr_compile._schedules.view import Floats, View

LOWEST_FLOAT = float(np.finfo(np.float32).min)


@dataclass(frozen=True)
class Depthwise:
    down: Axis
    across: Axis
    channels: int
    # [channel / LANES, bias and taps, LANES]; without weights the window takes the maximum.
    weights: View | None
    epilogue: Epilogue


def pack_taps(weights: Floats, bias: Floats) -> View:
    """[channels, height, width] and [channels], in the order that the kernel reads them."""
    channels = len(bias)
    table = np.concatenate([bias[:, None], weights.reshape(channels, -1)], axis=1)
    table = np.pad(table, [(0, -channels % LANES), (0, 0)])
    return View.of_array(table.reshape(-1, LANES, table.shape[1]).transpose(0, 2, 1))


def depthwise(image: View, layer: Depthwise) -> View:
    """`image` is contiguous and channels-last, like the result. A task is one output row."""
    kernel = Kernel()
    down = layer.down
    across = layer.across
    channels = layer.channels
    row_floats = across.size * channels
    source = kernel.read(image) + kernel.task // down.outputs * (down.size * row_floats)
    target = kernel.output + kernel.task * (across.outputs * channels)
    DepthwiseRow(kernel, layer, kernel.task, lambda y: source + y * row_floats, target).emit()
    shape = (image.shape[0], down.outputs, across.outputs, channels)
    name = "depthwise" if layer.weights else "max_pool"
    work = prod(shape) * down.taps * across.taps // LANES
    return kernel.finish(name, shape, shape[0] * down.outputs, work)


@dataclass(frozen=True)
class DepthwiseRow:
    kernel: Kernel
    layer: Depthwise
    # Counts through the whole batch.
    row: Integer
    source_row: Callable[[Integer], Pointer]
    target: Pointer

    def emit(self) -> None:
        across = self.layer.across
        width = ceil_div(across.outputs, ceil_div(across.outputs, SUMS_IN_FLIGHT))
        inner = [x for x in range(0, across.outputs - width + 1, width) if self._is_inner(x, width)]
        for x in range(0, across.outputs, width):
            if x not in inner:
                self._pixels(x, x, min(width, across.outputs - x))
            elif x == inner[0]:
                with self.kernel.loop(x, inner[-1] + 1, width) as start:
                    self._pixels(start, x, width)

    def _is_inner(self, x: int, width: int) -> bool:
        across = self.layer.across
        last = across.source(x + width - 1, across.taps - 1)
        return across.source(x, 0) >= 0 and last < across.size

    def _pixels(self, x: Index, like: int, width: int) -> None:
        """All channels of `width` pixels from `x` on, which meet the padding as at `like`."""
        kernel = self.kernel
        layer = self.layer
        down = layer.down
        across = layer.across
        top = self.row % down.outputs * down.stride - down.before
        first_tap = (top * -1 + (down.dilation - 1)).at_least(0) // down.dilation
        stop_tap = (top * -1 + (down.size + down.dilation - 1)).at_least(0) // down.dilation
        for channel, lanes in kernel.chunks(layer.channels, LANES):
            weights = None
            if layer.weights:
                weights = kernel.read(layer.weights) + channel * layer.weights.shape[1]
            initial = weights.load() if weights else kernel.splat(LOWEST_FLOAT)
            sums = [kernel.vector_variable(initial) for _ in range(width)]
            with kernel.loop(first_tap, stop_tap.at_most(down.taps)) as tap:
                source = self.source_row(top + tap * down.dilation)
                source = source + (x * across.stride - across.before) * layer.channels + channel
                taps = weights + (tap * across.taps + 1) * LANES if weights else None
                self._accumulate(sums, source, taps, like, lanes)
            for i, total in enumerate(sums):
                pixel = self.row * across.outputs + x + i
                value = layer.epilogue.apply(kernel, total.load(), pixel, channel, lanes)
                (self.target + (x + i) * layer.channels + channel).store(value, lanes)

    def _accumulate(
        self, sums: list[Pointer], source: Pointer, taps: Pointer | None, like: int, lanes: int
    ) -> None:
        """One row of the window. Each input is loaded once, for every sum that needs it."""
        across = self.layer.across
        factors: list[Vector] = [(taps + t * LANES).load() for t in range(across.taps) if taps]
        uses: dict[int, list[tuple[Pointer, int]]] = {}
        for i, total in enumerate(sums):
            for tap in range(across.taps):
                if 0 <= across.source(like + i, tap) < across.size:
                    position = i * across.stride + tap * across.dilation
                    uses.setdefault(position, []).append((total, tap))
        for position in sorted(uses):
            value = (source + position * self.layer.channels).load(lanes)
            for total, tap in uses[position]:
                old = total.load()
                total.store(value.times_plus(factors[tap], old) if taps else old.maximum(value))
