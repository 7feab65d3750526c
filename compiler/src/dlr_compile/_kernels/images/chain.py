"""A depthwise convolution with the convolutions before and after it, computed row by row.

The wide images between them never exist: a thread holds only the rows under the window.
"""

from collections.abc import Sequence

from dlr_compile._codegen.elements import unravel
from dlr_compile._codegen.pointer import Pointer
from dlr_compile._codegen.scalar import Scalar
from dlr_compile._codegen.vector import Vector
from dlr_compile._kernels.images.convolution import Convolution, RowOfWindows, window
from dlr_compile._kernels.images.depthwise import Depthwise, DepthwiseRow, Rows
from dlr_compile._kernels.images.layout import Parts, joined, padded
from dlr_compile._lowering.kernel import Kernel
from dlr_compile._lowering.view import View
from dlr_compile._sizes.polynomial import Shape, product


def chain(parts: Parts, layers: Sequence[Convolution | Depthwise]) -> View:
    """One depthwise layer, with a dense layer before it, a pointwise one after it, or both."""
    (middle,) = (layer for layer in layers if isinstance(layer, Depthwise))
    first = layers[0]
    last = layers[-1]
    width = middle.across.outputs
    channels = last.outputs if isinstance(last, Convolution) else middle.channels
    shape = (parts[0].shape[0], middle.down.outputs, width, channels)
    kernel = Kernel(unrolled_by_hand=True)
    number, y = unravel(kernel.task, shape[:2])
    if isinstance(first, Convolution):
        rows = _computed_rows(kernel, padded(parts, first.axes), first, middle, number, y)
    else:
        rows = Rows.of_image(kernel, joined(parts), number)
    target = kernel.write(shape) + kernel.task * (width * channels)
    if isinstance(last, Convolution):
        filtered = kernel.scratch(width * middle.channels)
        DepthwiseRow(kernel, middle, kernel.task, y, rows, filtered).emit()
        _convolve_row(kernel, last, filtered, (0, middle.channels), kernel.task, target)
    else:
        DepthwiseRow(kernel, middle, kernel.task, y, rows, target).emit()
    return kernel.finish("conv_chain", product(shape[:2]), middle.work(shape[0]))[0]


def _computed_rows(
    kernel: Kernel, image: View, layer: Convolution, reader: Depthwise, number: Scalar, y: Scalar
) -> Rows:
    """Brings a ring of rows up to date for the window of output row `y`."""
    down = reader.down
    span = int(down.span)
    row_floats = reader.across.size * reader.channels
    ring = kernel.scratch(span * row_floats)
    top = y * down.stride - down.before
    # A thread that has just done the row above still holds the rows that both windows cover.
    continues = kernel.previous_task().equals(kernel.task - 1) & (y >= 1)
    start = top + continues.choose(max(0, span - down.stride), 0)

    def slot(row: Scalar) -> Pointer:
        return ring + row % span * row_floats

    sources = Rows.of_image(kernel, image, number)
    with kernel.loop(start.maximum(0), (top + span).minimum(down.size)) as row:
        source = sources.start(row * layer.axes[0].stride)
        _convolve_row(
            kernel, layer, source, image.strides[1:3], number * down.size + row, slot(row)
        )
    return Rows(slot, reader.channels)


def _convolve_row(
    kernel: Kernel,
    layer: Convolution,
    source: Pointer,
    strides: Shape,
    row: Scalar,
    target: Pointer,
) -> None:
    """`strides` lead to the source's next row and pixel; `row` counts through the batch."""
    across = layer.axes[1]

    def store(x: Scalar, channel: Scalar, lanes: int, sums: Vector) -> None:
        value = layer.epilogue.apply(kernel, sums, row * across.outputs + x, channel, lanes)
        (target + x * layer.outputs + channel).store(value, lanes)

    inputs = window(layer.axes, strides, layer.inputs)
    windows = RowOfWindows(source, across.outputs, strides[1] * across.stride, inputs)
    windows.multiply(kernel, layer.matrices(across.outputs), 0, store)
