"""Where the picture lies in a frame, and where it lands in the network's image.

The sizes may be open, as when compiling, or numbers, as in the check's reference.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from dlr_compile._frames.fitting import Fitting
from dlr_compile._sizes.functions import at_least, equal, floor_divide, maximum, minimum, modulo
from dlr_compile._sizes.polynomial import Shape, Size

# The greatest height or width of a picture. A position then fits uint16, and no product of sizes
# overflows int64.
LONGEST_SIDE = 2**16 - 1

# A condition, and the parts of the message for a frame that does not meet it.
Requirement = tuple[Size, Sequence[str | Size]]


@dataclass(frozen=True)
class Picture:
    """The pixels of one frame, without any padding."""

    height: Size
    width: Size
    # For each plane, its first byte in the frame and the bytes from one row to the next.
    starts: Shape
    strides: Shape


@dataclass(frozen=True)
class Scaling:
    """Along one axis, the picture's `source` pixels become `scaled` pixels of the image."""

    source: Size
    scaled: Size
    # Where they start in the image. It is negative if the first are cut off.
    offset: Size


def requirements(fitting: Fitting, shape: Shape, size: Shape) -> Iterator[Requirement]:
    """What frames of that shape must meet. `size` is the height and width of a padded picture."""
    pixels = fitting.pixel_format
    what = f"the {fitting.pixels} frames of input {fitting.input!r}"

    def within(noun: str, found: Size, most: Size = LONGEST_SIDE) -> Iterator[Requirement]:
        problem: list[str | Size] = [f"expected {noun} from 1 to ", most, f" for {what}, found "]
        yield at_least(found, 1), [*problem, found]
        yield at_least(most, found), [*problem, found]

    def even(noun: str, found: Size) -> Requirement:
        return equal(modulo(found, 2), 0), [f"expected an even {noun} for {what}, found ", found]

    rows, columns = shape[1:3]
    yield from within("a number of rows", rows)
    if pixels.has_chroma_rows:
        problem = f"expected {what} to have 3 rows for every 2 of an even height, found "
        yield equal(modulo(rows, 3), 0), [problem, rows, " rows"]
    if fitting.padded:
        height, width = size
        widest = minimum(floor_divide(columns, pixels.pixel_bytes), LONGEST_SIDE)
        yield from within("a height", height, _rows_of_first_plane(fitting, rows))
        yield from within("a width", width, widest)
        if pixels.has_chroma_rows:
            yield even("height", height)
        if fitting.pixels == "i420":
            yield even("number of bytes in a row", columns)
    else:
        width = columns
        yield from within("a width", width)
    if pixels.is_yuv:
        yield even("width", width)


def picture_in(fitting: Fitting, shape: Shape, size: Shape) -> Picture:
    """The picture in frames that meet the `requirements`."""
    pixels = fitting.pixel_format
    rows = _rows_of_first_plane(fitting, shape[1])
    height, width = size if fitting.padded else (rows, shape[2])
    first_stride = shape[2] if fitting.padded else width * pixels.pixel_bytes
    starts: list[Size] = [0]
    strides = [first_stride]
    for before, plane in zip(pixels.planes, pixels.planes[1:], strict=False):
        starts.append(starts[-1] + floor_divide(rows, before.shared_by_rows) * strides[-1])
        strides.append(floor_divide(first_stride * plane.group_bytes, plane.group_pixels))
    return Picture(height, width, tuple(starts), tuple(strides))


def _rows_of_first_plane(fitting: Fitting, rows: Size) -> Size:
    return 2 * floor_divide(rows, 3) if fitting.pixel_format.has_chroma_rows else rows


def scalings(fitting: Fitting, picture: Picture) -> tuple[Scaling, Scaling]:
    """The scaling of the picture's height, and that of its width."""
    return (
        _scaling(fitting.fit, picture.height, fitting.height, picture.width, fitting.width),
        _scaling(fitting.fit, picture.width, fitting.width, picture.height, fitting.height),
    )


def _scaling(fit: str, source: Size, target: int, other_source: Size, other_target: int) -> Scaling:
    if fit == "stretch":
        return Scaling(source, target, 0)
    # The length that keeps the picture's shape if the other axis fills the image, rounded.
    in_proportion = floor_divide(2 * source * other_target + other_source, 2 * other_source)
    if fit == "letterbox":
        scaled = minimum(maximum(in_proportion, 1), target)
        return Scaling(source, scaled, floor_divide(target - scaled, 2))
    scaled = maximum(in_proportion, target)
    return Scaling(source, scaled, -floor_divide(scaled - target, 2))


def region_fractions(fitting: Fitting, picture: Picture) -> tuple[Shape, Shape]:
    """The numerators and the denominators of the region, in pixels of the frame.

    It has the left, top, width and height of the image, and the width and height of one pixel.
    """
    down, across = scalings(fitting, picture)
    in_image = (-across.offset, -down.offset, fitting.width, fitting.height, 1, 1)
    axes = (across, down) * 3
    numerators = (length * axis.source for length, axis in zip(in_image, axes, strict=True))
    return tuple(numerators), tuple(axis.scaled for axis in axes)
