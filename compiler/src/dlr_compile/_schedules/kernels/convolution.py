"""Dense and grouped convolution, as a matrix product that reads its windows in place."""

from dataclasses import dataclass
from math import prod

from dlr_compile._schedules.codegen.kernel import Kernel
from dlr_compile._schedules.codegen.values import Pointer
from dlr_compile._schedules.cpu import LANES
from dlr_compile._schedules.kernels.epilogue import Epilogue
from dlr_compile._schedules.kernels.matmul import LeftMatrices, RightMatrices, matmul
from dlr_compile._schedules.kernels.rows import contiguous
from dlr_compile._schedules.kernels.tile import Depth
from dlr_compile._schedules.kernels.window import Axis
from dlr_compile._schedules.view import Floats, Shape, View, runs


@dataclass(frozen=True)
class Convolution:
    down: Axis
    across: Axis
    # [outputs, inputs of a group, height, width]
    weights: Floats
    bias: Floats
    epilogue: Epilogue

    def window(self, row_stride: int, pixel_stride: int) -> Depth:
        extents = (self.down.taps, self.across.taps, self.weights.shape[1])
        strides = (row_stride * self.down.dilation, pixel_stride * self.across.dilation, 1)
        return Depth(*_merged(extents, strides))

    def matrices(self, groups: int, pixels: int) -> RightMatrices:
        """The weights in the order of `window`, packed for products of so many pixels."""
        by_group = self.weights.reshape(groups, -1, *self.weights.shape[1:])
        matrices = by_group.transpose(0, 3, 4, 2, 1).reshape(groups, -1, by_group.shape[1])
        return RightMatrices.of_weights(matrices, pixels, self.bias.reshape(groups, -1))


def convolution(image: View, layer: Convolution) -> View:
    """`image` is channels-last; the result has a row for each pixel."""
    down = layer.down
    across = layer.across
    inputs = layer.weights.shape[1]
    image = padded(image, down, across)
    groups = image.shape[3] // inputs
    image_stride, row_stride, pixel_stride, _ = image.strides
    pixels = _merged(
        (image.shape[0], down.outputs, across.outputs),
        (image_stride, row_stride * down.stride, pixel_stride * across.stride),
    )
    left = LeftMatrices(image, groups, inputs, *pixels, layer.window(row_stride, pixel_stride))
    return matmul("conv2d", left, layer.matrices(groups, left.rows), layer.epilogue, grouped=True)


def _merged(extents: Shape, strides: Shape) -> tuple[Shape, Shape]:
    """The same positions with as few axes as possible."""
    merged_extents, merged_strides = zip(*runs(extents, strides) or [(1, 1)], strict=True)
    return merged_extents, merged_strides


def padded(image: View, down: Axis, across: Axis) -> View:
    """A contiguous channels-last image with the zeros that the window reaches."""
    image = contiguous(image)
    if (down.padded_size, across.padded_size) == (down.size, across.size):
        return image
    batch, _, _, channels = image.shape
    kernel = Kernel()
    row_floats = across.size * channels
    target = kernel.output + kernel.task * (across.padded_size * channels)
    middle = target + across.before * channels
    _clear(kernel, target, across.before * channels)
    _clear(kernel, middle + row_floats, across.after * channels)
    y = kernel.task % down.padded_size - down.before
    inside = (y >= 0) & (y < down.size)
    with kernel.when(inside):
        source = kernel.read(image) + (kernel.task // down.padded_size * down.size + y) * row_floats
        for start, lanes in kernel.chunks(row_floats, LANES):
            (middle + start).store((source + start).load(lanes), lanes)
    with kernel.when(~inside):
        _clear(kernel, middle, row_floats)
    shape = (batch, down.padded_size, across.padded_size, channels)
    return kernel.finish("pad", shape, batch * down.padded_size, prod(shape) // LANES)


def _clear(kernel: Kernel, target: Pointer, floats: int) -> None:
    for start, lanes in kernel.chunks(floats, LANES):
        (target + start).store(kernel.splat(0.0), lanes)
