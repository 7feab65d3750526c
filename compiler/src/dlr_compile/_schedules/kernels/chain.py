"""A depthwise convolution with the convolutions before and after it, computed row by row.

The wide images between them never exist: a thread holds only the rows under the window.
"""

from collections.abc import Callable
from math import prod

from dlr_compile._schedules.codegen.kernel import Kernel
from dlr_compile._schedules.codegen.values import Index, Integer, Pointer, Vector
from dlr_compile._schedules.cpu import LANES
from dlr_compile._schedules.kernels.convolution import Convolution, padded
from dlr_compile._schedules.kernels.depthwise import Depthwise, DepthwiseRow
from dlr_compile._schedules.kernels.tile import multiply_tile
from dlr_compile._schedules.view import View

RowSource = Callable[[Integer], Pointer]


def chain(image: View, layers: list[Convolution | Depthwise]) -> View:
    """One depthwise layer, with a dense layer before it, a pointwise one after it, or both."""
    (middle,) = (layer for layer in layers if isinstance(layer, Depthwise))
    first = layers[0]
    last = layers[-1]
    batch = image.shape[0]
    height = middle.down.outputs
    width = middle.across.outputs
    kernel = Kernel()
    if isinstance(first, Convolution):
        rows = _computed_rows(kernel, image, first, middle)
    else:
        rows = _stored_rows(kernel, image, middle)
    channels = len(last.bias) if isinstance(last, Convolution) else middle.channels
    target = kernel.output + kernel.task * (width * channels)
    if isinstance(last, Convolution):
        filtered = kernel.scratch(width * middle.channels)
        DepthwiseRow(kernel, middle, kernel.task, rows, filtered).emit()
        _convolve_row(kernel, last, filtered, (0, middle.channels), kernel.task, target)
    else:
        DepthwiseRow(kernel, middle, kernel.task, rows, target).emit()
    work = batch * height * width * middle.channels * middle.down.taps * middle.across.taps
    shape = (batch, height, width, channels)
    return kernel.finish("conv2d_chain", shape, prod(shape[:2]), work // LANES)


def _stored_rows(kernel: Kernel, image: View, reader: Depthwise) -> RowSource:
    row_floats = reader.across.size * reader.channels
    start = kernel.read(image) + kernel.task // reader.down.outputs * prod(image.shape[1:])
    return lambda y: start + y * row_floats


def _computed_rows(kernel: Kernel, image: View, layer: Convolution, reader: Depthwise) -> RowSource:
    """Bring a ring of rows up to date for this task's window."""
    image = padded(image, layer.down, layer.across)
    image_stride, row_stride, pixel_stride, _ = image.strides
    down = reader.down
    row_floats = reader.across.size * reader.channels
    ring = kernel.scratch(down.span * row_floats)
    number = kernel.task // down.outputs
    output_row = kernel.task % down.outputs
    top = output_row * down.stride - down.before
    # A thread that has just done the row above still holds the rows that both windows cover.
    continues = kernel.previous_task().equals(kernel.task - 1) & (output_row >= 1)
    start = top + continues.choose(max(0, down.span - down.stride), 0)

    def slot(y: Integer) -> Pointer:
        return ring + y % down.span * row_floats

    with kernel.loop(start.at_least(0), (top + down.span).at_most(down.size)) as y:
        source = kernel.read(image) + number * image_stride + y * (row_stride * layer.down.stride)
        strides = (row_stride, pixel_stride)
        _convolve_row(kernel, layer, source, strides, number * down.size + y, slot(y))
    return slot


def _convolve_row(
    kernel: Kernel,
    layer: Convolution,
    source: Pointer,
    strides: tuple[int, int],
    row: Integer,
    target: Pointer,
) -> None:
    """`strides` lead to the source's next row and pixel; `row` counts through the batch."""
    width = layer.across.outputs
    step = strides[1] * layer.across.stride
    right = layer.matrices(1, width)

    def tile(x: Index, pixels: int, channel: Index, columns: int) -> None:
        corner = target + x * right.columns + channel

        def store(pixel: int, column: int, lanes: int, sums: Vector) -> None:
            value = layer.epilogue.apply(
                kernel, sums, row * width + x + pixel, channel + column, lanes
            )
            (corner + (pixel * right.columns + column)).store(value, lanes)

        starts = [source + x * step + pixel * step for pixel in range(pixels)]
        panel = right.panel(kernel, 0, channel // right.tile.columns, columns)
        multiply_tile(kernel, starts, layer.window(*strides), panel, store)

    for x, pixels in kernel.chunks(width, right.tile.rows):
        for channel, columns in kernel.chunks(right.columns, right.tile.columns):
            tile(x, pixels, channel, columns)
