"""The plain loops that turn frames into an image, and the arithmetic of one pixel."""

from collections.abc import Mapping
from typing import TypeVar

from dlr_compile._codegen.elements import Elements, Indices
from dlr_compile._codegen.function import Function
from dlr_compile._codegen.integers import Integers
from dlr_compile._codegen.scalar import Scalar
from dlr_compile._frames.fitting import Fitting
from dlr_compile._frames.fixed_point import (
    BLENDED_BITS,
    GREY_BITS,
    GREY_SHARES,
    WEIGHT_BITS,
    YUV_BITS,
)
from dlr_compile._frames.geometry import Picture, scalings
from dlr_compile._ir.graph import Node
from dlr_compile._ir.operations.frames import FrameTaps, ResampleFrames
from dlr_compile._loops.definition import GridLoop, plain_loop

# The int32 values of one pixel, or of a vector of pixels.
T = TypeVar("T", Scalar, Integers)

# The bits that are dropped from a weighted sum of rows, and from one of blended columns.
ROW_SUM_BITS = WEIGHT_BITS - BLENDED_BITS
COLUMN_SUM_BITS = WEIGHT_BITS + BLENDED_BITS


def rounded(number: T, bits: int) -> T:
    """Drops so many bits of fraction, rounding to the nearest."""
    return (number + (1 << bits - 1)) >> bits


def colours_of(fitting: Fitting, components: Mapping[str, T]) -> list[T]:
    """A pixel's value in each of the network's channels, from 0 to 255."""
    if "L" in components:
        return [components["L"] for _ in fitting.channels]
    if "Y" in components:
        by = fitting.yuv_to_rgb
        luma = _clamped(components["Y"] - by.black) * by.luma
        u, v = components["U"] - 128, components["V"] - 128
        sums = {
            "R": luma + v * by.red_v,
            "G": luma + u * by.green_u + v * by.green_v,
            "B": luma + u * by.blue_u,
            "L": luma,
        }
        return [_clamped(rounded(sums[it], YUV_BITS)) for it in fitting.channels]
    if fitting.channels == "L":
        red, green, blue = (components[it] * n for it, n in zip("RGB", GREY_SHARES, strict=True))
        return [rounded(red + green + blue, GREY_BITS)]
    return [components[it] for it in fitting.channels]


def _clamped(number: T) -> T:
    if isinstance(number, Scalar):
        return number.clamp(0, 255)
    natural = number.maximum(number.like(0))
    return natural.choose("slt", 255, natural, natural.like(255))


@plain_loop(FrameTaps)
def frame_taps(node: Node[FrameTaps]) -> GridLoop:
    """A triangle filter. Taps outside the picture are left out, and the others weigh more."""
    scaling = node.operation.scaling
    taps, length = node.outputs[1].shape

    def body(code: Function, index: Indices, starts: Elements, weights: Elements) -> None:
        source, scaled = code.scalar(scaling.source), code.scalar(scaling.scaled)
        # Distances are in a unit that makes them whole: a pixel of the picture measures `step`.
        step = (2 * scaled).as_natural()
        radius = 2 * source.maximum(scaled) if node.operation.antialias else step
        # A letterbox's bars get the filter of the nearest pixel that is not a bar.
        place = (index[0] - scaling.offset).clamp(0, scaled - 1)
        centre = (2 * place + 1) * source - scaled
        first = ((centre - radius) // step + 1).minimum(source - taps).maximum(0)
        starts[index] = first

        def height(tap: Scalar) -> Scalar:
            above = radius - abs((first + tap) * step - centre)
            return (first + tap < source).choose(above.maximum(0), 0)

        total = code.sum([taps], "int64", height).as_natural()
        # The running sum is rounded, and not each weight, so that the weights add up exactly.
        running, given = code.variable(0), code.variable(0)
        with code.loop(0, taps) as tap:
            running.set(running.get() + height(tap))
            share = ((running.get() << WEIGHT_BITS) + total // 2).as_natural() // total
            weights[tap, index[0]] = share - given.get()
            given.set(share)

    return GridLoop(body, (length,), cost=4 * taps, is_vectorised=False)


@plain_loop(ResampleFrames)
def resample_frames(node: Node[ResampleFrames]) -> GridLoop:
    fitting, picture = node.operation.fitting, node.operation.picture
    down, across = scalings(fitting, picture)
    row_taps, column_taps = node.inputs[2].shape[0], node.inputs[4].shape[0]

    def body(code: Function, index: Indices, frames: Elements, *others: Elements) -> None:
        row_starts, row_weights, column_starts, column_weights, image = others
        number, y, x, channel = index

        def weighted_pixel(column: Scalar, tap: Scalar) -> Scalar:
            row = (row_starts[y].cast("int64") + tap).minimum(picture.height - 1)
            places = _places(fitting, picture, row, column)
            components = {name: frames[number, at].cast("int32") for name, at in places.items()}
            colour = _chosen(channel, colours_of(fitting, components))
            return colour * row_weights[tap, y].cast("int32")

        def weighted_column(tap: Scalar) -> Scalar:
            column = (column_starts[x].cast("int64") + tap).minimum(picture.width - 1)
            total = code.sum([row_taps], "int32", lambda it: weighted_pixel(column, it))
            return rounded(total, ROW_SUM_BITS) * column_weights[tap, x].cast("int32")

        def of_channel(values: tuple[float, ...], dtype: str) -> Scalar:
            return _chosen(channel, [code.scalar(it, dtype) for it in values])

        blended = rounded(code.sum([column_taps], "int32", weighted_column), COLUMN_SUM_BITS)
        is_covered = (y - down.offset).is_below(down.scaled)
        is_covered &= (x - across.offset).is_below(across.scaled)
        value = is_covered.choose(blended, of_channel(fitting.fill, "int32"))
        if image.dtype == "float32":
            value = value.cast("float32") - of_channel(fitting.mean, "float32")
            value *= of_channel(tuple(1 / it for it in fitting.std), "float32")
        image[index] = value

    return GridLoop(body, node.outputs[0].shape, 8 * row_taps * column_taps, is_vectorised=False)


def _places(fitting: Fitting, picture: Picture, row: Scalar, column: Scalar) -> dict[str, Scalar]:
    """Where in a frame each component of one pixel lies."""
    places = {}
    planes = zip(fitting.pixel_format.planes, picture.starts, picture.strides, strict=True)
    for plane, start, stride in planes:
        line = row // plane.shared_by_rows * stride + start
        group = line + column // plane.group_pixels * plane.group_bytes
        for name, offsets in plane.components:
            places[name] = group + _chosen(column % plane.group_pixels, [*map(row.like, offsets)])
    return places


def _chosen(position: Scalar, values: list[Scalar]) -> Scalar:
    result = values[0]
    for number, value in enumerate(values[1:], 1):
        result = position.equals(number).choose(value, result)
    return result
