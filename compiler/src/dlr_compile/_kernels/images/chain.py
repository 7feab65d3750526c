"""Consecutive layers of a large image, computed row by row.

The images between them never exist: a thread holds only the rows under each layer's window, in a
ring. An input that needs padding, or another layout or type, is copied into such a ring too.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce

from dlr_compile._codegen.elements import unravel
from dlr_compile._codegen.entry import Tasks
from dlr_compile._codegen.pointer import Pointer
from dlr_compile._codegen.scalar import Scalar
from dlr_compile._codegen.vector import Vector
from dlr_compile._ir.operations.images import Axis
from dlr_compile._kernels.images.convolution import Convolution, multiply_row
from dlr_compile._kernels.images.depthwise import Depthwise, DepthwiseRow
from dlr_compile._kernels.images.image_rows import ImageRows
from dlr_compile._kernels.images.layout import (
    Parts,
    channels_of,
    clear,
    copy_row,
    has_adjacent_channels,
    widen_row,
)
from dlr_compile._kernels.product.left import window_terms
from dlr_compile._kernels.product.right import RightMatrices
from dlr_compile._kernels.product.tile import Tile
from dlr_compile._plan.builder import PlanBuilder
from dlr_compile._plan.kernel import Kernel
from dlr_compile._plan.steps import Variant
from dlr_compile._plan.view import View
from dlr_compile._sizes.functions import ceil_divide
from dlr_compile._sizes.polynomial import Size, product


@dataclass(frozen=True)
class _Dense:
    """A dense layer of the chain, with its weights packed for one row of pixels."""

    layer: Convolution
    weights: RightMatrices

    @property
    def axes(self) -> tuple[Axis, ...]:
        return self.layer.axes

    @property
    def channels(self) -> int:
        return self.layer.outputs

    def views(self) -> list[View | None]:
        return [*self.weights.views(), *self.layer.epilogue.views()]

    def work(self, batch: Size, lanes: int) -> Size:
        pixels = batch * product(axis.outputs for axis in self.axes)
        return pixels * ceil_divide(self.layer.weights.size, lanes)


_Layer = _Dense | Depthwise


def chain(
    plan: PlanBuilder,
    name: str,
    parts: Parts,
    layers: Sequence[Convolution | Depthwise],
    zero_point: View | None = None,
) -> View:
    """Plans layers whose windows move along two axes. The dense ones have one group.

    With a `zero_point`, the image is one part of bytes with adjacent channels.
    """
    packed = [
        it
        if isinstance(it, Depthwise)
        else _Dense(it, it.matrices(plan.target, it.axes[1].outputs))
        for it in layers
    ]
    last = packed[-1]
    shape = (parts[0].shape[0], *(axis.outputs for axis in last.axes), last.channels)
    reads = [*parts, zero_point, *(view for it in packed for view in it.views())]
    variants = [it.weights.variant for it in packed if isinstance(it, _Dense)]
    variant = reduce(Variant.__add__, dict.fromkeys(variants)) if variants else None
    emit = partial(_emit_chain, parts, zero_point, packed)
    return plan.call(name, emit, reads, shape, layers[-1].epilogue.dtype, variant=variant)


def _emit_chain(
    parts: Parts, zero_point: View | None, layers: Sequence[_Layer], kernel: Kernel
) -> Tasks:
    """A task computes one row of the result."""
    batch = parts[0].shape[0]
    height, width = (axis.outputs for axis in layers[-1].axes)
    number, y = unravel(kernel.task, (batch, height))
    # A thread that has just done the row above still holds the rows that both windows cover.
    continues = kernel.previous_task().equals(kernel.task - 1) & (y >= 1)
    unwritten = kernel.scratch(len(layers), "int64")
    with kernel.when(~continues):
        for position in range(len(layers)):
            (unwritten + position).set(0)
    destination = kernel.output + kernel.task * (width * layers[-1].channels)
    _Task(kernel, parts, zero_point, number, unwritten).compute_row(layers, y, destination)
    return Tasks(batch * height, sum(layer.work(batch, kernel.lanes) for layer in layers))


def _margins(layer: _Layer) -> tuple[Size, Size]:
    """The pixels of zeros that the layer reads before and after a row. Only a dense one does."""
    return (layer.axes[1].before, layer.axes[1].after) if isinstance(layer, _Dense) else (0, 0)


@dataclass(frozen=True)
class _Task:
    kernel: Kernel
    parts: Parts
    zero_point: View | None
    # The image's number in the batch.
    number: Scalar
    # For each layer, the first row of its input that its ring has not held yet.
    unwritten: Pointer

    def compute_row(self, layers: Sequence[_Layer], y: Scalar, destination: Pointer) -> None:
        """Computes one row of the last layer, and first the rows that it lacks of the others."""
        layer = layers[-1]
        source = self._input_rows(layers, y)
        row = self.number * layer.axes[0].outputs + y
        if isinstance(layer, Depthwise):
            DepthwiseRow(self.kernel, layer, row, [y], source, destination).emit()
        else:
            _convolve_row(self.kernel, layer, row, y, source, destination)

    def _input_rows(self, layers: Sequence[_Layer], y: Scalar) -> ImageRows:
        """The input of the last layer, with the rows under the window of its row `y` at hand."""
        kernel = self.kernel
        *earlier, reader = layers
        before, after = _margins(reader)
        image, *others = self.parts
        is_readable = not (others or self.zero_point) and has_adjacent_channels(image)
        if not earlier and is_readable and (before, after) == (0, 0):
            return ImageRows.of_image(kernel, image, self.number)
        down, across = reader.axes
        channels = earlier[-1].channels if earlier else channels_of(self.parts)
        span = int(down.span)
        pitch = (before + across.size + after) * channels
        ring = kernel.scratch(span * pitch)
        top = y * down.stride - down.before
        stop = (top + span).minimum(down.size)
        done = self.unwritten + len(earlier)
        with kernel.loop(top.maximum(done.get()).as_natural(), stop) as row:
            line = ring + row % span * pitch
            first = line + before * channels
            clear(kernel, line, before * channels)
            clear(kernel, first + across.size * channels, after * channels)
            if earlier:
                self.compute_row(earlier, row, first)
            elif self.zero_point:
                widen_row(kernel, image, self.zero_point, [self.number, row], first)
            else:
                copy_row(kernel, self.parts, [self.number, row, 0], across.size, first)
        done.set(stop.maximum(0))
        # A table spares the innermost loops a division for each row of the window.
        starts = kernel.stack("int64", span)
        with kernel.loop(top.maximum(0).as_natural(), stop) as row:
            (starts + (row - top)).set(row % span * pitch)
        return ImageRows(lambda row: ring + (starts + (row - top)).get(), channels)


def _convolve_row(
    kernel: Kernel, dense: _Dense, row: Scalar, y: Scalar, source: ImageRows, destination: Pointer
) -> None:
    """Computes row `y` of an image, which is number `row` of the whole batch."""
    layer = dense.layer
    down, across = layer.axes
    step = source.pixel_stride * across.stride
    terms = window_terms([across], (source.pixel_stride,), layer.inputs)

    def add(tile: Tile, pixels: list[Scalar]) -> None:
        with source.under_window(kernel, [down], [y]) as (tap, start):
            tile.add([start + x * step for x in pixels], terms, tap)

    def store(x: Scalar, channel: Scalar, lanes: int, sums: Vector) -> None:
        line = destination + x * layer.outputs
        layer.epilogue.store(kernel, sums, line, row * across.outputs + x, channel, lanes)

    multiply_row(kernel, dense.weights, 0, across.outputs, add, store)
