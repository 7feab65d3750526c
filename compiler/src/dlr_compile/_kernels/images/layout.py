"""Copies an image into the form that windows read: channels side by side, and zeros around."""

from collections.abc import Sequence
from functools import partial

from dlr_compile._codegen.elements import unravel
from dlr_compile._codegen.entry import Tasks
from dlr_compile._codegen.integers import Integers
from dlr_compile._codegen.pointer import Pointer
from dlr_compile._codegen.scalar import Index, Scalar
from dlr_compile._codegen.vector import Vector, transposed
from dlr_compile._codegen.vector_math import ROUNDER, ROUNDER_BITS
from dlr_compile._ir.operations.images import Axis
from dlr_compile._kernels.positions import Positions, offset_at
from dlr_compile._plan.builder import PlanBuilder
from dlr_compile._plan.kernel import Kernel
from dlr_compile._plan.view import View
from dlr_compile._sizes.functions import ceil_divide
from dlr_compile._sizes.polynomial import Shape, Size, product

# An image as the operands of a concatenation, each with some of the channels.
Parts = Sequence[View]
# The zeros before and after each spatial axis.
Margins = Sequence[tuple[Size, Size]]

PIXELS_IN_TASK = 512
# The most planes that are shuffled into pixels directly. More take a square transpose.
MOST_INTERLEAVED = 4


def has_adjacent_channels(image: View) -> bool:
    return image.shape[-1] == 1 or image.strides[-1] == 1


def channels_of(parts: Parts) -> Size:
    return sum(part.shape[-1] for part in parts)


def joined(plan: PlanBuilder, parts: Parts) -> View:
    """The image as one view with adjacent channels. It is copied only if it must be."""
    return with_margins(plan, parts, [(0, 0)] * (len(parts[0].shape) - 2))


def padded(plan: PlanBuilder, parts: Parts, axes: Sequence[Axis]) -> View:
    """As `joined`, with the zeros that the windows reach."""
    return with_margins(plan, parts, [(axis.before, axis.after) for axis in axes])


def with_margins(plan: PlanBuilder, parts: Parts, margins: Margins) -> View:
    if len(parts) == 1 and has_adjacent_channels(parts[0]) and set(margins) == {(0, 0)}:
        return parts[0]
    batch, *sizes, _ = parts[0].shape
    padded_sizes = (sum(margin) + size for margin, size in zip(margins, sizes, strict=True))
    shape = (batch, *padded_sizes, channels_of(parts))
    return plan.call("image_copy", partial(_emit_image_copy, parts, margins, shape), parts, shape)


def _emit_image_copy(parts: Parts, margins: Margins, shape: Shape, kernel: Kernel) -> Tasks:
    """A task fills a piece of one row of the padded image."""
    batch, *outer, width, channels = shape
    sizes = parts[0].shape[1:-1]
    pieces = ceil_divide(width, PIXELS_IN_TASK)
    row, piece = unravel(kernel.task, (batch * product(outer), pieces))
    destination = kernel.output + row * (width * channels)
    number, *place = unravel(row, (batch, *outer))
    index = [number, *(at - before for at, (before, _) in zip(place, margins, strict=False))]
    is_inside = kernel.scalar(True, "bool")
    for position, size in zip(index[1:], sizes, strict=False):
        is_inside &= position.is_below(size)

    before = margins[-1][0]
    start = piece * PIXELS_IN_TASK
    stop = (start + PIXELS_IN_TASK).minimum(width)
    first = is_inside.choose(kernel.scalar(before).clamp(start, stop), stop)
    last = kernel.scalar(before + sizes[-1]).clamp(first, stop)
    for low, high in ((start, first), (last, stop)):
        clear(kernel, destination + low * channels, (high - low) * channels)
    copy_row(kernel, parts, [*index, first - before], last - first, destination + first * channels)
    work = ceil_divide(product(shape), kernel.lanes)
    return Tasks(batch * product(outer) * pieces, work)


def copy_row(
    kernel: Kernel, parts: Parts, first: Sequence[Index], pixels: Index, destination: Pointer
) -> None:
    """Copies some pixels of one row, from the one at the index `first`, with adjacent channels."""
    for part in parts:
        source = kernel.read(part) + offset_at(first, part.strides[:-1])
        _copy_pixels(kernel, part, source, kernel.scalar(pixels), destination, channels_of(parts))
        destination = destination + part.shape[-1]


def widen_row(
    kernel: Kernel, image: View, zero_point: View, row: Sequence[Index], destination: Pointer
) -> None:
    """Copies a row of bytes with adjacent channels, as floats less the zero point."""
    pixels, channels = image.shape[-2:]
    source = kernel.read(image) + offset_at(row, image.strides[:-2])
    shift = 128 if image.dtype == "int8" else 0
    with kernel.in_prologue():
        origin = kernel.read(zero_point).broadcast() + (ROUNDER + shift)
    runs = Positions.of((pixels, channels), (image.strides[-2], 1))
    with runs.runs(kernel) as (offset, position):
        for start, count in kernel.fixed_chunks(runs.extents[-1], 4 * kernel.lanes):
            unsigned = Integers.load(kernel, source + (offset + start), count).cast("uint8") ^ shift
            # A byte in the low bits of this float is added to it, faster than by a conversion.
            words = unsigned.widened(4 * kernel.lanes).cast("int32") ^ ROUNDER_BITS
            for at in range(0, count, kernel.lanes):
                floats = Vector.of_bits(kernel, words.picked(range(at, at + kernel.lanes)).name)
                target = destination + (position + start + at)
                target.store(floats - origin, min(kernel.lanes, count - at))


def clear(kernel: Kernel, destination: Pointer, count: Index) -> None:
    for start, lanes in kernel.chunks(count, kernel.lanes):
        (destination + start).store(kernel.splat(0.0), lanes)


def _copy_pixels(
    kernel: Kernel,
    part: View,
    source: Pointer,
    pixels: Scalar,
    destination: Pointer,
    destination_step: Size,
) -> None:
    channels = part.shape[-1]
    pixel_step, channel_step = part.strides[-2:]
    width = kernel.lanes
    if has_adjacent_channels(part) and pixel_step == channels == destination_step:
        for start, lanes in kernel.chunks(pixels * channels, width):
            (destination + start).store((source + start).load(lanes), lanes)
        return
    done: Index = 0
    if pixel_step == 1 and isinstance(channels, int):
        done = pixels.as_natural() // width * width
        for channel, count in kernel.fixed_chunks(channels, width):
            with kernel.loop(0, done, width) as x:
                planes = [(source + x + (channel + i) * channel_step).load() for i in range(count)]
                if count == destination_step and count <= MOST_INTERLEAVED:
                    _interleaved(planes).store(destination + x * count)
                    continue
                block = transposed(planes + [kernel.splat(0.0)] * (width - count))
                for i, vector in enumerate(block):
                    (destination + (x + i) * destination_step + channel).store(vector, count)
    with kernel.loop(done, pixels) as x:
        for channel, lanes in kernel.chunks(channels, width):
            vector = (source + x * pixel_step + channel * channel_step).load(lanes, channel_step)
            (destination + x * destination_step + channel).store(vector, lanes)


def _interleaved(planes: Sequence[Vector]) -> Integers:
    """The bits of the planes' first lanes, then of their second, and so on."""
    lanes = planes[0].code.lanes
    picks = [plane * lanes + lane for lane in range(lanes) for plane in range(len(planes))]
    return Integers.joined([*map(Integers.bits_of, planes)]).picked(picks)
