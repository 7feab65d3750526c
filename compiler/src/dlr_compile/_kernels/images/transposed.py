"""Transposed convolution. The outputs that lie a stride apart are an ordinary convolution with
some of the taps, so no zero is multiplied and each output is written once."""

import itertools
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce
from math import gcd, prod

import numpy as np

from dlr_compile._codegen.elements import unravel
from dlr_compile._codegen.entry import Tasks
from dlr_compile._codegen.scalar import Scalar
from dlr_compile._codegen.target import Target
from dlr_compile._codegen.vector import Vector
from dlr_compile._ir.operations.images import Axis
from dlr_compile._kernels.images.convolution import Convolution, multiply_row
from dlr_compile._kernels.images.layout import Parts, with_margins
from dlr_compile._kernels.positions import Positions
from dlr_compile._kernels.product.right import RightMatrices
from dlr_compile._kernels.product.tile import Tile
from dlr_compile._plan.builder import PlanBuilder
from dlr_compile._plan.kernel import Kernel
from dlr_compile._plan.view import View
from dlr_compile._sizes.functions import ceil_divide, maximum
from dlr_compile._sizes.polynomial import Size, product


@dataclass(frozen=True)
class _Phases:
    """The phases of one axis. Output `i * stride + phase` reads from `i + offsets[phase]` on."""

    taps: list[list[int]]
    offsets: list[int]
    # The distance from one tap's input to the next.
    step: int
    # The number of outputs in the longest phase.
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


def transposed_convolution(plan: PlanBuilder, parts: Parts, layer: Convolution) -> View:
    """Plans a transposed convolution. The layer's axes are those of the one that leads back."""
    phases = [*map(_Phases.of, layer.axes)]
    image = with_margins(plan, parts, [it.margins for it in phases])
    right = _matrices(plan.target, layer, phases)
    emit = partial(_emit_phases, image, layer, phases, right)
    reads = [image, *right.views(), *layer.epilogue.views()]
    shape = (image.shape[0], *(axis.size for axis in layer.axes), layer.outputs)
    return plan.call("conv_transpose_rows", emit, reads, shape, variant=right.variant)


def _emit_phases(
    image: View, layer: Convolution, phases: Sequence[_Phases], right: RightMatrices, kernel: Kernel
) -> Tasks:
    """A task computes one phase of one row, for one group of channels."""
    across = phases[-1]
    image_stride, *strides, _ = image.strides
    *heights, width = (axis.size for axis in layer.axes)
    x_stride = layer.axes[-1].stride
    grid = (image.shape[0], *heights, x_stride, layer.groups)
    number, *row, x_phase, group = unravel(kernel.task, grid)

    def look_up(values: list[int], phase: Scalar) -> Scalar:
        return (kernel.table(np.array(values, np.int64)) + phase).get()

    def store(x: Scalar, channel: Scalar, lanes: int, sums: Vector) -> None:
        column = x * x_stride + x_phase
        exists = across.count * x_stride == width or column < width
        with kernel.when(kernel.scalar(exists, "bool")):
            pixel = kernel.task // (x_stride * layer.groups) * width + column
            line = kernel.output + pixel * layer.outputs
            layer.epilogue.store(kernel, sums, line, pixel, group * right.columns + channel, lanes)

    start = kernel.read(image) + number * image_stride + group * layer.inputs
    matrix = kernel.scalar(0)
    tap_counts = []
    for axis, it, stride, place in zip(layer.axes, phases, strides, [*row, x_phase], strict=True):
        phase = place % axis.stride
        start += (place // axis.stride + look_up(it.offsets, phase) + it.margins[0]) * stride
        matrix = matrix * axis.stride + phase
        tap_counts.append(look_up([*map(len, it.taps)], phase))
    steps = (*(stride * it.step for stride, it in zip(strides, phases, strict=True)), 1)

    def add_windows(window: Positions, tile: Tile, pixels: list[Scalar]) -> None:
        tile.add([start + x * strides[-1] for x in pixels], window)

    for taps in itertools.product(*(sorted({*map(len, it.taps)}) for it in phases)):
        with kernel.when(reduce(operator.and_, map(Scalar.equals, tap_counts, taps))):
            add = partial(add_windows, Positions.of((*taps, layer.inputs), steps))
            multiply_row(kernel, right, matrix * layer.groups + group, across.count, add, store)
    work = product(image.shape[:-1]) * (layer.weights.size // kernel.lanes)
    return Tasks(product(grid), work)


def _matrices(target: Target, layer: Convolution, phases: Sequence[_Phases]) -> RightMatrices:
    """Packs a matrix for each phase and group. One with fewer taps ends with unused rows."""
    choices = [*itertools.product(*(it.taps for it in phases))]
    depth = max(prod(map(len, taps)) for taps in choices) * layer.inputs
    columns = layer.outputs // layer.groups
    weights = np.zeros((len(choices), layer.groups, depth, columns), layer.weights.dtype)
    for matrices, taps in zip(weights, choices, strict=True):
        chosen = layer.weights[np.ix_(*taps)].reshape(-1, layer.groups, columns)
        matrices[:, : len(chosen)] = chosen.swapaxes(0, 1)
    biases = np.tile(layer.bias, len(choices)).reshape(-1, columns)
    stacked = weights.reshape(-1, depth, columns)
    return RightMatrices.of_weights(target, stacked, phases[-1].count, biases, layer.inputs)
