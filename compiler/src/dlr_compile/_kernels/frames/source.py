"""Reads the pixels of a frame as vectors of int32, in any pixel format."""

from collections.abc import Sequence
from dataclasses import replace

from dlr_compile._codegen.integers import Integers
from dlr_compile._codegen.pointer import Pointer
from dlr_compile._codegen.scalar import Scalar, register_type
from dlr_compile._frames.geometry import Picture
from dlr_compile._frames.pixel_formats import PixelFormat, Plane
from dlr_compile._plan.kernel import Kernel
from dlr_compile._plan.view import View
from dlr_compile._sizes.functions import ceil_divide
from dlr_compile._sizes.polynomial import Size, product

# The most bytes that a load may reach past the last pixel of a row.
_SLACK = 256

# For each plane, the address of one row of the picture.
Row = Sequence[Pointer]
# Each component of a vector of pixels, by its letter.
Components = dict[str, Integers]


class Source:
    """The frame that a task reads.

    Loads are wider than the pixels that they are for, which is harmless except at the tensor's
    end. So each thread copies the last row's worth of bytes, and reads the rows there in its copy.
    """

    def __init__(
        self, kernel: Kernel, frames: View, number: Scalar, pixels: PixelFormat, picture: Picture
    ) -> None:
        self._kernel = kernel
        self._planes = pixels.planes
        self._picture = picture
        self._frames = kernel.read(frames)
        self._frame_start = number * frames.shape[1]
        reach = picture.width * pixels.pixel_bytes + _SLACK
        total = kernel.scalar(product(frames.shape))
        self._tail = kernel.scratch(reach + _SLACK, "uint8")
        self._tail_start = (total - reach).maximum(0)
        with kernel.when(kernel.previous_task() < 0):
            length = total - self._tail_start
            arguments = [("ptr", self._tail), ("ptr", self._frames + self._tail_start)]
            kernel.intrinsic("void", "memmove.p0.p0.i64", *arguments, ("i64", length), ("i1", 0))
            Integers.repeat(kernel, kernel.scalar(0, "uint8"), _SLACK).store(self._tail + length)

    def row(self, y: Scalar) -> Row:
        addresses = []
        picture = self._picture
        for plane, start, stride in zip(self._planes, picture.starts, picture.strides, strict=True):
            offset = self._frame_start + start + y.as_natural() // plane.shared_by_rows * stride
            copied = self._tail + (offset - self._tail_start)
            addresses.append(copied.if_set_else(offset >= self._tail_start, self._frames + offset))
        return addresses

    def prefetch(self, row: Row, x: Scalar, rows_down: Size) -> None:
        """Starts loading what lies about so many rows below a pixel."""
        for plane, start, stride in zip(self._planes, row, self._picture.strides, strict=True):
            below = ceil_divide(rows_down, plane.shared_by_rows) * stride
            (start + _group_start(plane, x) + below).prefetch()

    def run(self, row: Row, x: Scalar, count: int) -> Components:
        """So many neighbouring pixels, from an even `x` on."""
        components = {}
        for plane, start in zip(self._planes, row, strict=True):
            length = count // plane.group_pixels * plane.group_bytes
            loaded = Integers.load(self._kernel, start + _group_start(plane, x), length)
            for name, _ in plane.components:
                picks = [plane.bytes_of(pixel)[name] for pixel in range(count)]
                components[name] = loaded.picked(picks).cast("int32")
        return components

    def pairs(self, row: Row, xs: Pointer) -> list[Components]:
        """The pixels at a vector of positions, which `xs` points to, and their right neighbours."""
        kernel = self._kernel
        positions = positions_at(kernel, xs)
        parities = Integers.load(kernel, xs, kernel.lanes).cast("int32") & 1
        pair: list[Components] = [{}, {}]
        for plane, start in zip(self._planes, row, strict=True):
            # Both pixels lie within two groups, which are at most 8 bytes.
            groups = [x // plane.group_pixels for x in positions]
            words = gathered(kernel, start, groups, plane.group_bytes, 2 * plane.group_bytes)
            for side, components in enumerate(pair):
                for name, at in plane.bytes_of(side).items():
                    components[name] = field(words, at, 8)
                    if plane.group_pixels == 2:
                        if_odd = field(words, plane.bytes_of(side + 1)[name], 8)
                        components[name] = parities.choose("eq", 0, components[name], if_odd)
        return pair


def _group_start(plane: Plane, x: Scalar) -> Scalar:
    return x.as_natural() // plane.group_pixels * plane.group_bytes


def positions_at(kernel: Kernel, table: Pointer) -> list[Scalar]:
    """Loads a position for each lane."""
    return [(table + lane).get().cast("int64").as_natural() for lane in range(kernel.lanes)]


def gathered(
    kernel: Kernel, start: Pointer, positions: Sequence[Scalar], step: int, length: int
) -> list[Integers]:
    """Loads 4 bytes for each lane, or 8 if `length` is more, and gives them as vectors of int32.

    The positions count in steps of so many bytes. Each lane has a load of its own, which unlike an
    instruction that gathers is fast on every processor.
    """
    loaded = Integers(kernel, "poison", "int32" if length <= 4 else "int64", len(positions))
    element = register_type(loaded.dtype)
    for lane, position in enumerate(positions):
        # LLVM would do a multiplication for all lanes at once, and then extract each product.
        address = kernel.let(f"getelementptr [{step} x i8], ptr {start}, i64 {position}")
        value = kernel.let(f"load {element}, ptr {address}, align 1")
        line = f"insertelement {loaded.kind} {loaded}, {element} {value}, i32 {lane}"
        loaded = replace(loaded, name=kernel.let(line))
    words = loaded.reinterpret("int32")
    count = words.count // len(positions)
    return [words.picked(range(first, words.count, count)) for first in range(count)]


def field(words: Sequence[Integers], start: int, bits: int) -> Integers:
    """The unsigned number of so many bits at byte `start` of what was `gathered`."""
    word, byte = divmod(start, 4)
    return (words[word] >> 8 * byte) & (1 << bits) - 1
