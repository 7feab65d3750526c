"""Carries patches of an image to the points, and their products back."""

from __future__ import annotations

import itertools
from dataclasses import dataclass

import numpy as np

from dlr_compile._codegen.core import LINE_FLOATS
from dlr_compile._codegen.elements import unravel
from dlr_compile._codegen.pointer import Pointer
from dlr_compile._codegen.scalar import Scalar
from dlr_compile._ir.windows import Axis
from dlr_compile._kernels.images.convolution import Convolution
from dlr_compile._kernels.images.layout import Parts
from dlr_compile._kernels.images.winograd.scheme import Scheme
from dlr_compile._kernels.tile import whole_vectors
from dlr_compile._lowering.kernel import Kernel
from dlr_compile._sizes.functions import ceil_divide, floor_divide, minimum, modulo
from dlr_compile._sizes.polynomial import Shape, Size, product


def plane_floats(patches: Size, channels: int) -> Size:
    """From one point's matrix to the next: an odd number of lines, to spread cache sets."""
    return (2 * ceil_divide(patches * channels, 2 * LINE_FLOATS) + 1) * LINE_FLOATS


def _patches_along(axis: Axis, scheme: Scheme) -> Size:
    if axis.dilation == 1:
        return ceil_divide(axis.outputs, scheme.outputs)
    stretch = axis.dilation * scheme.outputs
    rest = modulo(axis.outputs, stretch)
    return floor_divide(axis.outputs, stretch) * axis.dilation + minimum(rest, axis.dilation)


def _first_output(axis: Axis, scheme: Scheme, patch: Scalar) -> Scalar:
    if axis.dilation == 1:
        return patch * scheme.outputs
    return patch // axis.dilation * (axis.dilation * scheme.outputs) + patch % axis.dilation


@dataclass(frozen=True)
class Patches:
    """The pixels of a patch lie a dilation apart, and so many patches interleave."""

    batch: Size
    layer: Convolution
    down: Scheme
    across: Scheme

    @property
    def points(self) -> int:
        return self.down.points * self.across.points

    @property
    def grid(self) -> Shape:
        sides = zip(self.layer.axes, (self.down, self.across), strict=True)
        return (self.batch, *(_patches_along(*side) for side in sides))

    @property
    def count(self) -> Size:
        return product(self.grid)

    @property
    def result_shape(self) -> Shape:
        return (self.batch, *(axis.outputs for axis in self.layer.axes), self.layer.outputs)

    def _corner(self, patch: Scalar) -> tuple[Scalar, Scalar, Scalar]:
        number, row, column = unravel(patch, self.grid)
        down, across = self.layer.axes
        top = _first_output(down, self.down, row)
        return number, top, _first_output(across, self.across, column)

    def to_points(
        self, kernel: Kernel, parts: Parts, patch: Scalar, target: Pointer, plane: Size, depth: int
    ) -> None:
        """`target` is the patch's row of the first plane. Every `depth` channels have planes."""
        channels = self.layer.inputs
        room = whole_vectors(channels)
        half_done = kernel.scratch(self.points * room)
        self._down_columns(kernel, parts, patch, half_done)
        width = self.across.points
        for first, count in kernel.fixed_chunks(channels, depth):
            planes = target + first // depth * (self.points * plane)
            with kernel.loop(0, self.down.points) as y:
                row = half_done + y * (width * room) + first
                for channel, lanes in kernel.fixed_chunks(count, kernel.lanes):
                    pixels = [(row + channel + x * room).load(lanes) for x in range(width)]
                    line = planes + y * (width * plane) + channel
                    for x, value in enumerate(self.across.inputs(pixels)):
                        (line + x * plane).store(value, lanes)

    def _down_columns(self, kernel: Kernel, parts: Parts, patch: Scalar, target: Pointer) -> None:
        """A patch outgrows the registers, so this half of its transform goes to memory."""
        down, across = self.layer.axes
        room = whole_vectors(self.layer.inputs)
        zeros = kernel.table(np.zeros(room, np.float32))
        number, top, left = self._corner(patch)
        rows = [top + (y * down.dilation - down.before) for y in range(self.down.points)]
        for part in parts:
            image_stride, row_stride, pixel_stride, _ = part.strides
            image = kernel.read(part) + number * image_stride
            with kernel.loop(0, self.across.points) as x:
                column = left + x * across.dilation - across.before
                # No row is inside if the column is not.
                height = column.is_below(across.size).choose(down.size, 0)
                pixels = [
                    (image + column * pixel_stride + y * row_stride).if_set_else(
                        y.is_below(height), zeros
                    )
                    for y in rows
                ]
                for channel, lanes in kernel.chunks(part.shape[-1], kernel.lanes):
                    values = self.down.inputs([(pixel + channel).load(lanes) for pixel in pixels])
                    line = target + x * room + channel
                    for y, value in enumerate(values):
                        (line + y * self.across.points * room).store(value, lanes)
            target = target + part.shape[-1]

    def from_points(
        self,
        kernel: Kernel,
        source: Pointer,
        plane: Size,
        patch: Scalar,
        channels: tuple[Scalar, int],
        output: Pointer,
    ) -> None:
        """Finishes so many channels from the first on. `source` is their row of the first plane."""
        layer = self.layer
        first, count = channels
        room = whole_vectors(count)
        points = self.across.points
        half_done = kernel.scratch(self.down.outputs * points * room)
        with kernel.loop(0, points) as x, kernel.loop(0, room, kernel.lanes) as channel:
            column = source + x * plane + channel
            products = [(column + y * points * plane).load() for y in range(self.down.points)]
            for row, value in enumerate(self.down.results(products)):
                (half_done + x * room + channel + row * points * room).store(value)

        _, height, width, _ = self.result_shape
        number, top, left = self._corner(patch)
        biases = kernel.table(np.pad(layer.bias, (0, kernel.lanes))) + first
        is_ragged = self.grid[2] * self.across.outputs != width
        y_step, x_step = (axis.dilation for axis in layer.axes)
        rows = (height - top + (y_step - 1)).as_natural() // y_step
        with kernel.loop(0, rows.minimum(self.down.outputs)) as y:
            start = (number * height + top + y * y_step) * width + left
            for channel, lanes in kernel.fixed_chunks(count, kernel.lanes):
                line = half_done + y * (points * room) + channel
                values = self.across.results([(line + x * room).load() for x in range(points)])
                for step, value in zip(itertools.count(0, x_step), values):
                    exists = left + step < width if is_ragged and step else True
                    with kernel.when(kernel.scalar(exists, "bool")):
                        pixel = start + step
                        biased = value + (biases + channel).load()
                        result = layer.epilogue.apply(kernel, biased, pixel, first + channel, lanes)
                        (output + pixel * layer.outputs + first + channel).store(result, lanes)
