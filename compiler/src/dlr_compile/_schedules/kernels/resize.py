"""Bilinear resizing of a channels-last image: blend two rows, then neighbouring pixels."""

from math import prod

import numpy as np
from numpy.typing import NDArray

from dlr_compile._schedules.codegen.kernel import Kernel
from dlr_compile._schedules.codegen.values import Index, Pointer, Vector
from dlr_compile._schedules.cpu import LANES
from dlr_compile._schedules.kernels.epilogue import Epilogue
from dlr_compile._schedules.view import Floats, View


def resize(image: View, ys: Floats, xs: Floats, epilogue: Epilogue) -> View:
    """`ys` and `xs` are the source coordinates of each output row and column."""
    batch, height, width, channels = image.shape
    image_stride, row_stride, _, _ = image.strides
    kernel = Kernel()
    source = kernel.read(image) + kernel.task // len(ys) * image_stride
    # The slack lets a pixel with few channels be read as a whole vector.
    blended = kernel.scratch(width * channels + LANES)
    (blended + width * channels).store(kernel.splat(0.0))
    rows = _Neighbours(kernel, ys, height, row_stride)
    above, below, weight = rows.of(kernel.task % len(ys), source)
    for start, lanes in kernel.chunks(width * channels, LANES):
        value = _blend((above + start).load(lanes), (below + start).load(lanes), weight)
        (blended + start).store(value, lanes)
    columns = _Neighbours(kernel, xs, width, channels)
    with kernel.loop(0, len(xs)) as x:
        before, after, weight = columns.of(x, blended)
        pixel = kernel.task * len(xs) + x
        for channel, lanes in kernel.chunks(channels, LANES):
            value = _blend((before + channel).load(), (after + channel).load(), weight)
            value = epilogue.apply(kernel, value, pixel, channel, lanes)
            (kernel.output + pixel * channels + channel).store(value, lanes)
    shape = (batch, len(ys), len(xs), channels)
    return kernel.finish("resize", shape, batch * len(ys), prod(shape))


def _blend(first: Vector, second: Vector, weight: Vector) -> Vector:
    return (second - first).times_plus(weight, first)


class _Neighbours:
    """Tables of the two samples around each coordinate, and of the second one's weight."""

    def __init__(self, kernel: Kernel, coordinates: Floats, size: int, stride: int) -> None:
        floor = np.floor(coordinates)
        pairs: NDArray[np.int64] = floor.astype(np.int64)[:, None] + np.arange(2)
        self._offsets = kernel.table(np.clip(pairs, 0, size - 1) * stride)
        self._weights = kernel.table(coordinates - floor)

    def of(self, position: Index, origin: Pointer) -> tuple[Pointer, Pointer, Vector]:
        first, second = ((self._offsets + position * 2 + i).load_integer() for i in range(2))
        return origin + first, origin + second, (self._weights + position).broadcast()
