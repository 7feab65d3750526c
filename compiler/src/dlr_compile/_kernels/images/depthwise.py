"""Windows that keep channels apart: depthwise convolution and pooling. No padded copy is made.

Quantised bytes are summed as floats too, where the sums are small enough for that to be exact.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dlr_compile._codegen.elements import unravel
from dlr_compile._codegen.entry import Tasks
from dlr_compile._codegen.pointer import Pointer
from dlr_compile._codegen.scalar import Index, Scalar
from dlr_compile._codegen.vector import Lanes, Vector
from dlr_compile._ir.operations.images import Axis
from dlr_compile._kernels.epilogue import Epilogue, Floats, RowPart
from dlr_compile._kernels.images.image_rows import ImageRows
from dlr_compile._kernels.product.floats import SUMS_IN_FLIGHT
from dlr_compile._plan.builder import PlanBuilder
from dlr_compile._plan.kernel import Kernel
from dlr_compile._plan.view import View
from dlr_compile._sizes.functions import ceil_divide
from dlr_compile._sizes.polynomial import Shape, Size, is_fixed, product

# The most taps of a row that are unrolled. More are taken in a loop, `TAPS_IN_STEP` at a time.
WIDEST_UNROLLED = 64
TAPS_IN_STEP = 6
# The pixels of one task, where the image is a single row. It is a multiple of a block.
PIXELS_IN_TASK = 8 * SUMS_IN_FLIGHT
# The most blocks of pixels at the edges that each get code of their own, without padding.
MOST_EDGE_BLOCKS = 4
# A float32 holds every whole number up to this one.
LARGEST_EXACT = 2**24

# A function that tells whether the image has a pixel so far from a block's first tap.
_IsInside = Callable[[Index], bool | Scalar]


@dataclass(frozen=True)
class Depthwise:
    """A depthwise convolution, or without weights a pool, whose padding counts as `neutral`."""

    # Two or more. A row lies along the last.
    axes: tuple[Axis, ...]
    channels: Size
    epilogue: Epilogue
    # The bias and the weights, as `pack_taps` gives them.
    weights: View | None = None
    combine: Callable[[Vector, Vector], Vector] = Vector.__add__
    neutral: float = 0.0
    # A function from an output's position to the number that it is divided by.
    divisor: Callable[..., Scalar] | None = None

    @staticmethod
    def of_bytes(
        axes: tuple[Axis, ...], weights: NDArray[Any], epilogue: Epilogue, lanes: int
    ) -> Depthwise:
        """A quantised layer, whose weights of [taps, channels] pass `is_exact_in_floats`.

        It reads its bytes as floats, less their zero point.
        """
        channels = weights.shape[1]
        bias = np.zeros(channels, np.float32)
        # The sums start from the bias, unless it is too large for a float to hold.
        if epilogue.bias and is_exact_in_floats(weights, epilogue.bias.array()[:channels]):
            bias += epilogue.bias.array()[:channels]
            epilogue = replace(epilogue, bias=None)
        taps = pack_taps(weights, bias, lanes)
        return Depthwise(axes, channels, epilogue, taps)

    @property
    def across(self) -> Axis:
        return self.axes[-1]

    def views(self) -> list[View | None]:
        return [self.weights, *self.epilogue.views()]

    def work(self, batch: Size, lanes: int) -> Size:
        taps = batch * product(axis.outputs * axis.taps for axis in self.axes)
        return taps * ceil_divide(self.channels, lanes)


def is_exact_in_floats(weights: NDArray[Any], bias: NDArray[Any] | int = 0) -> bool:
    """Whether no sum of bytes times whole weights of [taps, channels] is rounded in float32."""
    largest = 255 * np.abs(weights).sum(axis=0) + np.abs(bias, dtype="int64")
    return bool(largest.max() <= LARGEST_EXACT)


def pack_taps(weights: Floats, bias: Floats, lanes: int) -> View:
    """Packs [*taps, channels] and [channels] as [vector of channels, bias and taps, lanes]."""
    table = np.concatenate([bias[None], weights.reshape(-1, len(bias)).astype(np.float32)])
    table = np.pad(table, [(0, 0), (0, -len(bias) % lanes)])
    return View.of_array(np.ascontiguousarray(table.reshape(len(table), -1, lanes).swapaxes(0, 1)))


def depthwise(plan: PlanBuilder, name: str, image: View, layer: Depthwise) -> View:
    """Plans the layer on an image with adjacent channels."""
    shape = (image.shape[0], *(axis.outputs for axis in layer.axes), layer.channels)
    emit = partial(_emit_depthwise, image, layer, shape)
    return plan.call(name, emit, [image, *layer.views()], shape, layer.epilogue.dtype)


def _emit_depthwise(image: View, layer: Depthwise, shape: Shape, kernel: Kernel) -> Tasks:
    """A task computes a row of the result, or a piece of the only row."""
    batch, *heights, width, channels = shape
    rows = batch * product(heights)
    pieces = ceil_divide(width, PIXELS_IN_TASK) if product(heights) == 1 else 1
    row, piece = unravel(kernel.task, (rows, pieces))
    number, *place = unravel(row, (batch, *heights))
    destination = kernel.output + row * (width * channels)
    source = ImageRows.of_image(kernel, image, number)
    task = DepthwiseRow(kernel, layer, row, place, source, destination)
    if pieces == 1:
        task.emit()
    else:
        first = piece * PIXELS_IN_TASK
        task.emit_between(first, (first + PIXELS_IN_TASK).minimum(width))
    return Tasks(rows * pieces, layer.work(batch, kernel.lanes))


@dataclass(frozen=True)
class DepthwiseRow:
    """A row of the result: number `row` of the whole batch, at `place` in its image."""

    kernel: Kernel
    layer: Depthwise
    row: Scalar
    place: Sequence[Scalar]
    rows: ImageRows
    destination: Pointer

    def emit(self) -> None:
        """Computes the row in blocks of pixels. If sizes are fixed, the edges need no tests."""
        across = self.layer.across
        if not is_fixed(across.size, across.before, across.outputs) or self._is_wide:
            self.emit_between(0, across.outputs)
            return
        outputs = int(across.outputs)
        width = ceil_divide(outputs, ceil_divide(outputs, SUMS_IN_FLIGHT))
        first = ceil_divide(int(across.before), across.stride * width) * width
        fitting = min(outputs, int(across.size + across.before - across.span) // across.stride + 1)
        stop = max(first, fitting // width * width)
        edges = [*range(0, min(first, outputs), width), *range(stop, outputs, width)]
        if len(edges) > MOST_EDGE_BLOCKS:
            self.emit_between(0, outputs)
            return
        for x in edges:
            if x < first:
                self._fixed_edge(x, width)
        if first < stop:
            with self.kernel.loop(first, stop, width) as start:
                self._pixels(start, width, lambda _: True)
        for x in edges:
            if x >= first:
                self._fixed_edge(x, width)

    @property
    def _is_wide(self) -> bool:
        return int(self.layer.across.taps) > WIDEST_UNROLLED

    def _fixed_edge(self, x: int, width: int) -> None:
        across = self.layer.across
        left = int(across.source(x, 0))
        count = min(width, int(across.outputs) - x)
        self._pixels(self.kernel.scalar(x), count, lambda at: left + at in range(int(across.size)))

    def emit_between(self, first: Index, stop: Index) -> None:
        """Computes the pixels from `first` to `stop`, in a row of any width."""
        kernel = self.kernel
        across = self.layer.across
        width = SUMS_IN_FLIGHT
        if isinstance(across.outputs, int):
            width = min(width, across.outputs)
        with kernel.loop(first, stop, width) as x:
            left = x * across.stride - across.before
            right = left + ((width - 1) * across.stride + across.span)
            is_inner = (left >= 0) & (right <= across.size) & (x + width <= across.outputs)
            with kernel.when(is_inner):
                self._pixels(x, width, lambda _: True)
            with kernel.when(~is_inner):
                self._pixels(x, width, lambda at: (left + at).is_below(across.size), True)

    def _pixels(
        self, x: Scalar, width: int, is_inside: _IsInside, may_overhang: bool = False
    ) -> None:
        """Computes all channels of `width` pixels."""
        kernel = self.kernel
        layer = self.layer
        across = layer.across
        left = (x * across.stride - across.before) * self.rows.pixel_stride
        for channel, lanes in kernel.chunks(layer.channels, kernel.lanes):
            weights = None
            if layer.weights:
                weights = kernel.read(layer.weights) + channel * layer.weights.shape[1]
            initial = weights.load() if weights else kernel.splat(layer.neutral)
            sums = [kernel.vector_variable(initial) for _ in range(width)]
            with self.rows.under_window(kernel, layer.axes[:-1], self.place) as (number, start):
                source = start + left + channel
                taps = weights + (number * across.taps + 1) * kernel.lanes if weights else None
                steps: Iterable[tuple[Index, int]] = [(0, int(across.taps))]
                if self._is_wide:
                    steps = kernel.fixed_chunks(across.taps, TAPS_IN_STEP)
                for step in steps:
                    self._accumulate(sums, source, taps, step, is_inside, lanes)
            if not may_overhang:
                self._store(sums, x, channel, lanes)
                continue
            for i, slot in enumerate(sums):
                with kernel.when(x + i < across.outputs):
                    self._store([slot], x + i, channel, lanes)

    def _store(self, sums: list[Pointer], x: Scalar, channel: Scalar, lanes: Lanes) -> None:
        """Finishes one vector of channels, for the pixels from `x` on."""
        layer = self.layer
        totals = [slot.load() for slot in sums]
        if divisor := layer.divisor:
            counts = (self.kernel.splat(divisor(*self.place, x + i)) for i in range(len(sums)))
            totals = [total / count for total, count in zip(totals, counts, strict=True)]
        pixel = self.row * layer.across.outputs + x
        line = self.destination + x * layer.channels
        parts = (
            RowPart([total], line + i * layer.channels, pixel + i, channel, lanes)
            for i, total in enumerate(totals)
        )
        layer.epilogue.store_parts(self.kernel, parts)

    @cached_property
    def _padding(self) -> Pointer:
        """One vector to read in place of a pixel that does not exist."""
        return self.kernel.table(np.full(self.kernel.lanes, self.layer.neutral, np.float32))

    def _accumulate(
        self,
        sums: list[Pointer],
        source: Pointer,
        taps: Pointer | None,
        step: tuple[Index, int],
        is_inside: _IsInside,
        lanes: Lanes,
    ) -> None:
        """Adds the taps that `step` gives as first and count. It loads each input only once."""
        across = self.layer.across
        first, count = step
        skipped = first * across.dilation
        width = self.kernel.lanes
        factors = [(taps + (first + tap) * width).load() for tap in range(count) if taps]
        totals = [total.load() for total in sums]
        uses: dict[int, list[tuple[int, int]]] = {}
        for pixel in range(len(sums)):
            for tap in range(count):
                position = pixel * across.stride + tap * across.dilation
                uses.setdefault(position, []).append((pixel, tap))
        for position in sorted(uses):
            address = source + (skipped + position) * self.rows.pixel_stride
            exists = is_inside(skipped + position)
            if isinstance(exists, Scalar):
                value = address.if_set_else(exists, self._padding).load(lanes)
            elif exists:
                value = address.load(lanes)
            else:
                continue
            for pixel, tap in uses[position]:
                if taps:
                    totals[pixel] = value.times_plus(factors[tap], totals[pixel])
                else:
                    totals[pixel] = self.layer.combine(totals[pixel], value)
        for slot, total in zip(sums, totals, strict=True):
            slot.store(total)
