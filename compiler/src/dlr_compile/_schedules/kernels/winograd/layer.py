"""When Winograd pays, and the kernels that carry images to its points and back."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from dlr_compile._schedules.codegen.kernel import Kernel
from dlr_compile._schedules.codegen.values import Index, Integer, Vector
from dlr_compile._schedules.cpu import LANES, ceil_div
from dlr_compile._schedules.kernels.convolution import Convolution, padded
from dlr_compile._schedules.kernels.epilogue import Epilogue
from dlr_compile._schedules.kernels.window import Axis
from dlr_compile._schedules.kernels.winograd.products import multiply_points
from dlr_compile._schedules.kernels.winograd.transforms import (
    OUTPUTS,
    POINTS,
    TAPS,
    Patches,
    transform_input,
    transform_output,
)
from dlr_compile._schedules.view import Floats, View

# With fewer channels, transforming images costs as much as it saves.
FEWEST_CHANNELS = 32
# Transforming the weights takes about as long as multiplying this many patches by them.
WEIGHT_TRANSFORM_PATCHES = 4

Transform = Callable[[Sequence[Vector]], list[Vector]]


def winograd_pays(batch: int, down: Axis, across: Axis, inputs: int, outputs: int) -> bool:
    if any((axis.taps, axis.stride, axis.dilation) != (TAPS, 1, 1) for axis in (down, across)):
        return False
    patches = batch * ceil_div(down.outputs, OUTPUTS) * ceil_div(across.outputs, OUTPUTS)
    direct = batch * down.outputs * across.outputs * TAPS**2
    transformed = (patches + WEIGHT_TRANSFORM_PATCHES) * POINTS**2
    return min(inputs, outputs) >= FEWEST_CHANNELS and transformed < 0.75 * direct


def winograd(image: View, layer: Convolution) -> View:
    """Takes and gives the same as `convolution`."""
    down = layer.down
    across = layer.across
    counts = [ceil_div(axis.outputs, OUTPUTS) for axis in (down, across)]
    patches = Patches(image.shape[0], *counts)
    image = padded(
        image,
        replace(down, outputs=patches.down * OUTPUTS),
        replace(across, outputs=patches.across * OUTPUTS),
    )
    products = multiply_points(_inputs(image, patches), patches, layer.weights)
    return _outputs(products, patches, (down.outputs, across.outputs), layer.bias, layer.epilogue)


def _down_columns(
    kernel: Kernel, transform: Transform, load: Callable[[int, Integer], Vector]
) -> Callable[[Integer], list[Vector]]:
    """Transform the columns of a patch into scratch, since it outgrows the registers."""
    half_done = kernel.scratch(POINTS * POINTS * LANES)
    with kernel.loop(0, POINTS) as x:
        for y, value in enumerate(transform([load(y, x) for y in range(POINTS)])):
            (half_done + (y * POINTS + x) * LANES).store(value)
    return lambda y: [(half_done + (y * POINTS + x) * LANES).load() for x in range(POINTS)]


def _inputs(image: View, patches: Patches) -> View:
    kernel = Kernel()
    channels = image.shape[3]
    plane = patches.plane(image.shape[3])
    image_stride, row_stride, _, _ = image.strides
    number, top, left = patches.corner(kernel.task)
    source = kernel.read(image) + number * image_stride + top * row_stride + left * channels

    def transform(channel: Index, lanes: int) -> None:
        def load(y: int, x: Integer) -> Vector:
            return (source + channel + x * channels + y * row_stride).load(lanes)

        row = _down_columns(kernel, transform_input, load)
        with kernel.loop(0, POINTS) as y:
            target = kernel.output + kernel.task * channels + channel + y * (POINTS * plane)
            for x, value in enumerate(transform_input(row(y))):
                (target + x * plane).store(value, lanes)

    for channel, lanes in kernel.chunks(channels, LANES):
        transform(channel, lanes)
    return kernel.finish("winograd_input", (POINTS**2, plane), patches.count)


def _outputs(
    products: View, patches: Patches, size: tuple[int, int], bias: Floats, epilogue: Epilogue
) -> View:
    kernel = Kernel()
    height, width = size
    channels = len(bias)
    plane = products.strides[0]
    biases = kernel.table(np.pad(bias, (0, -channels % LANES)))
    source = kernel.read(products) + kernel.task * (ceil_div(channels, LANES) * LANES)
    number, top, left = patches.corner(kernel.task)

    def transform(channel: Index, lanes: int) -> None:
        def load(y: int, x: Integer) -> Vector:
            return (source + channel + x * plane + y * POINTS * plane).load()

        row = _down_columns(kernel, transform_output, load)
        with kernel.loop(0, (top * -1 + height).at_most(OUTPUTS)) as y:
            first_pixel = (number * height + top + y) * width + left
            for x, value in enumerate(transform_output(row(y))):
                with kernel.when(left + x < width):
                    pixel = first_pixel + x
                    biased = value + (biases + channel).load()
                    result = epilogue.apply(kernel, biased, pixel, channel, lanes)
                    (kernel.output + pixel * channels + channel).store(result, lanes)

    for channel, lanes in kernel.chunks(channels, LANES):
        transform(channel, lanes)
    return kernel.finish("winograd_output", (patches.batch, height, width, channels), patches.count)
