"""Transposed convolution. The outputs that lie a stride apart are an ordinary convolution with
some of the taps, so no zero is multiplied and each output is written once."""

import itertools
from dataclasses import dataclass
from math import gcd

import numpy as np

from dlr_compile._codegen.elements import unravel
from dlr_compile._codegen.scalar import Scalar
from dlr_compile._codegen.vector import Vector
from dlr_compile._ir.windows import Axis
from dlr_compile._kernels.images.convolution import Convolution, RowOfWindows
from dlr_compile._kernels.images.layout import Parts, with_margins
from dlr_compile._kernels.panels import RightMatrices
from dlr_compile._kernels.positions import Positions
from dlr_compile._lowering.kernel import Kernel
from dlr_compile._lowering.view import View
from dlr_compile._sizes.functions import ceil_divide, maximum
from dlr_compile._sizes.polynomial import Size, product


@dataclass(frozen=True)
class _Phases:
    """Output `i * stride + phase` reads the inputs from `i + offsets[phase]` on."""

    taps: list[list[int]]
    offsets: list[int]
    # From one tap's input to the next.
    step: int
    # The outputs of the longest phase.
    count: Size
    margins: tuple[Size, Size]

    @staticmethod
    def of(axis: Axis) -> "_Phases":
        stride = axis.stride
        reads = [
            {
                tap: distance // stride
                for tap in reversed(range(axis.taps))
                if (distance := phase + int(axis.before) - tap * axis.dilation) % stride == 0
            }
            for phase in range(stride)
        ]
        reached = [offset for read in reads for offset in read.values()]
        count = ceil_divide(axis.size, stride)
        return _Phases(
            [[*read] for read in reads],
            [min(read.values(), default=0) for read in reads],
            axis.dilation // gcd(axis.dilation, stride),
            count,
            (max(0, -min(reached)), maximum(0, count + max(reached) - axis.outputs)),
        )


def transposed_convolution(parts: Parts, layer: Convolution) -> View:
    """The layer's two axes are those of the convolution that leads back. A task is one phase of
    one row."""
    down, across = map(_Phases.of, layer.axes)
    image = with_margins(parts, [down.margins, across.margins])
    image_stride, row_stride, pixel_stride, _ = image.strides
    height, width = (axis.size for axis in layer.axes)
    y_stride, x_stride = (axis.stride for axis in layer.axes)
    shape = (image.shape[0], height, width, layer.outputs)
    right = _matrices(layer, down, across)
    kernel = Kernel(unrolled_by_hand=True)
    output = kernel.write(shape)
    grid = (image.shape[0], height, x_stride, layer.groups)
    number, y, x_phase, group = unravel(kernel.task, grid)
    y_phase = y % y_stride

    def look_up(values: list[int], phase: Scalar) -> Scalar:
        return (kernel.table(np.array(values, np.int64)) + phase).get()

    def store(x: Scalar, channel: Scalar, lanes: int, sums: Vector) -> None:
        column = x * x_stride + x_phase
        exists = across.count * x_stride == width or column < width
        with kernel.when(kernel.scalar(exists, "bool")):
            pixel = (number * height + y) * width + column
            channel = group * right.columns + channel
            value = layer.epilogue.apply(kernel, sums, pixel, channel, lanes)
            (output + pixel * layer.outputs + channel).store(value, lanes)

    top = y // y_stride + look_up(down.offsets, y_phase) + down.margins[0]
    left = look_up(across.offsets, x_phase) + across.margins[0]
    start = kernel.read(image) + number * image_stride + top * row_stride + left * pixel_stride
    start = start + group * layer.inputs
    matrix = (y_phase * x_stride + x_phase) * layer.groups + group
    y_taps, x_taps = ([*map(len, phases.taps)] for phases in (down, across))
    steps = (row_stride * down.step, pixel_stride * across.step, 1)
    for rows, columns in itertools.product(sorted({*y_taps}), sorted({*x_taps})):
        applies = look_up(y_taps, y_phase).equals(rows) & look_up(x_taps, x_phase).equals(columns)
        with kernel.when(applies):
            window = Positions.of((rows, columns, layer.inputs), steps)
            windows = RowOfWindows(start, across.count, pixel_stride, window)
            windows.multiply(kernel, right, matrix, store)
    work = product(image.shape[:-1]) * (layer.weights.size // kernel.lanes)
    return kernel.finish("conv_transpose_rows", product(grid), work)[0]


def _matrices(layer: Convolution, down: _Phases, across: _Phases) -> RightMatrices:
    """One for each phase and group. That of a phase with fewer taps ends with unused rows."""
    phases = [*itertools.product(down.taps, across.taps)]
    depth = max(len(ys) * len(xs) for ys, xs in phases) * layer.inputs
    columns = layer.outputs // layer.groups
    weights = np.zeros((len(phases), layer.groups, depth, columns), layer.weights.dtype)
    for matrices, (ys, xs) in zip(weights, phases, strict=True):
        chosen = layer.weights[ys][:, xs].reshape(-1, layer.groups, columns)
        matrices[:, : len(chosen)] = chosen.swapaxes(0, 1)
    biases = np.tile(layer.bias, len(phases)).reshape(-1, columns)
    return RightMatrices.of_weights(weights.reshape(-1, depth, columns), across.count, biases)
