"""Converts, resamples and normalises frames in one pass. A task writes one row of the image."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from dlr_compile._codegen.elements import unravel
from dlr_compile._codegen.entry import Tasks
from dlr_compile._codegen.integers import Integers
from dlr_compile._codegen.pointer import Pointer
from dlr_compile._codegen.scalar import Index, Scalar
from dlr_compile._frames.fixed_point import BLENDED_BITS
from dlr_compile._frames.geometry import scalings
from dlr_compile._ir.operations.frames import ResampleFrames
from dlr_compile._kernels.frames.source import Row, Source, field, gathered, positions_at
from dlr_compile._loops.frames import COLUMN_SUM_BITS, ROW_SUM_BITS, colours_of, rounded
from dlr_compile._plan.builder import PlanBuilder
from dlr_compile._plan.kernel import Kernel
from dlr_compile._plan.steps import Variant
from dlr_compile._plan.view import View
from dlr_compile._sizes.functions import ceil_divide
from dlr_compile._sizes.polynomial import Size

# About how many vector operations one tap of a vector of pixels takes.
_TAP_WORK = 16

# Gives each channel of the vector of the image's pixels that starts at a column.
Pixels = Callable[[Scalar], list[Integers]]


@dataclass(frozen=True)
class Taps:
    """The results of a `FrameTaps`."""

    starts: View
    weights: View

    @property
    def count(self) -> Size:
        return self.weights.shape[0]


def resample_frames(
    plan: PlanBuilder,
    operation: ResampleFrames,
    dtype: str,
    frames: View,
    rows: Taps,
    columns: Taps,
) -> View:
    """Plans the image, with channels last. It must be at least a vector wide."""
    fitting = operation.fitting
    shape = (frames.shape[0], fitting.height, fitting.width, len(fitting.channels))
    reads = [frames, rows.starts, rows.weights, columns.starts, columns.weights]
    variant = Variant(f"2d_{fitting.pixels}_{'antialiased' if fitting.antialias else 'bilinear'}")
    emit = partial(_emit, operation, frames, rows, columns)
    return plan.call("frame_rows", emit, reads, shape, dtype, variant=variant)


def _emit(
    operation: ResampleFrames, frames: View, rows: Taps, columns: Taps, kernel: Kernel
) -> Tasks:
    fitting = operation.fitting
    _ImageRow(kernel, operation, frames, rows, columns).write()
    tasks = frames.shape[0] * fitting.height
    vectors = ceil_divide(fitting.width, kernel.lanes)
    return Tasks(tasks, tasks * vectors * rows.count * columns.count * _TAP_WORK)


class _ImageRow:
    """The row of the image that one task writes."""

    def __init__(
        self, kernel: Kernel, operation: ResampleFrames, frames: View, rows: Taps, columns: Taps
    ) -> None:
        self._kernel = kernel
        self._fitting = fitting = operation.fitting
        self._picture = operation.picture
        self._rows = rows
        self._columns = columns
        number, self._y = unravel(kernel.task, (frames.shape[0], fitting.height))
        self._source = Source(kernel, frames, number, fitting.pixel_format, self._picture)
        self._first_row = (kernel.read(rows.starts) + self._y).get().cast("int64")
        self._column_starts = kernel.read(columns.starts)

    def write(self) -> None:
        kernel, fitting = self._kernel, self._fitting
        resampled = self._antialiased if fitting.antialias else self._bilinear
        if fitting.fit != "letterbox":
            self._write_columns(0, fitting.width, resampled())
            return
        down, across = scalings(fitting, self._picture)
        fill = [self._repeated(it, kernel.lanes) for it in fitting.fill]
        left = kernel.scalar(across.offset)
        is_covered = (self._y - down.offset).is_below(down.scaled)
        # The bars come first, in whole vectors. The picture then overwrites any excess.
        self._write_columns(0, is_covered.choose(left, fitting.width), lambda _: fill)
        with kernel.when(is_covered):
            self._write_columns(left + across.scaled, fitting.width, lambda _: fill)
            pixels = resampled()
            lanes = ", ".join(f"i32 {lane}" for lane in range(kernel.lanes))
            numbers = Integers(kernel, f"<{lanes}>", "int32", kernel.lanes)
            scaled = numbers.like(kernel.scalar(across.scaled))

            def between_bars(x: Scalar) -> list[Integers]:
                places = numbers + (x - left)
                pairs = zip(pixels(x), fill, strict=True)
                return [places.choose("ult", scaled, *pair) for pair in pairs]

            self._write_columns(left, left + across.scaled, between_bars)

    def _write_columns(self, start: Index, stop: Index, pixels: Pixels) -> None:
        """Covers some columns with vectors. One that would pass the row's end moves back."""
        kernel, fitting = self._kernel, self._fitting
        with kernel.loop(start, stop, kernel.lanes) as position:
            x = position.minimum(fitting.width - kernel.lanes)
            channels = [self._stored(*pair) for pair in enumerate(pixels(x))]
            target = kernel.output + (kernel.task * fitting.width + x) * len(channels)
            _interleaved(channels).store(target)

    def _stored(self, channel: int, values: Integers) -> Integers:
        """The bits that the image holds for pixel values."""
        if self._kernel.output.dtype == "uint8":
            return values.cast("uint8")
        centred = values.as_floats() - self._fitting.mean[channel]
        return Integers.bits_of(centred * (1 / self._fitting.std[channel]))

    def _repeated(self, number: int, count: int) -> Integers:
        return Integers.repeat(self._kernel, self._kernel.scalar(number, "int32"), count)

    def _row_weight(self, tap: Index) -> Scalar:
        return self._kernel.elements(self._rows.weights)[tap, self._y].cast("int32")

    def _column_weights(self, tap: Index, x: Scalar) -> Integers:
        start = self._kernel.read(self._columns.weights) + (x + tap * self._fitting.width)
        return Integers.load(self._kernel, start, self._kernel.lanes).cast("int32")

    def _bilinear(self) -> Pixels:
        """Converts and blends only the four pixels around each of the image's."""
        weights = [self._row_weight(tap) for tap in range(2)]
        # A second row of weight 0 is not read. It may not exist.
        second = self._first_row + (weights[1] > 0).cast("int64")
        rows = [self._source.row(y) for y in (self._first_row, second)]

        def pixels(x: Scalar) -> list[Integers]:
            upper, lower = (self._source.pairs(row, self._column_starts + x) for row in rows)
            sides = []
            for tap, column in enumerate(zip(upper, lower, strict=True)):
                colours = zip(*(colours_of(self._fitting, it) for it in column), strict=True)
                sums = (top * weights[0] + bottom * weights[1] for top, bottom in colours)
                weight = self._column_weights(tap, x)
                sides.append([rounded(it, ROW_SUM_BITS) * weight for it in sums])
            return [rounded(a + b, COLUMN_SUM_BITS) for a, b in zip(*sides, strict=True)]

        return pixels

    def _antialiased(self) -> Pixels:
        """Blends the rows into one row of int16 now, and gives what blends the columns of that."""
        kernel, fitting = self._kernel, self._fitting
        plane = fitting.pixel_format.planes[0]
        places = plane.bytes_of(0)
        needs_conversion = "L" not in places and not places.keys() >= set(fitting.channels)
        # The number of elements in a blended pixel, and the one that each channel is.
        step = len(fitting.channels) if needs_conversion else plane.group_bytes
        offsets = (
            range(step) if needs_conversion else [places.get(it, 0) for it in fitting.channels]
        )
        blended = kernel.scratch((self._picture.width + 4 * kernel.lanes) * step, "int16")
        ends = (self._column_starts + it for it in (0, fitting.width - 1))
        first, last = (it.get().cast("int64") for it in ends)
        stop = last + self._columns.count
        if needs_conversion:
            self._blend_colours(blended, first, stop)
        else:
            self._blend_bytes(blended, first * step, stop * step)

        def pixels(x: Scalar) -> list[Integers]:
            firsts = positions_at(kernel, self._column_starts + x)

            def weighted_column(tap: Scalar) -> list[Integers]:
                moved = blended.cast("uint8") + tap * (2 * step)
                words = gathered(kernel, moved, firsts, 2 * step, 2 * step)
                weights = self._column_weights(tap, x)
                return [field(words, 2 * it, 8 + BLENDED_BITS) * weights for it in offsets]

            sums = self._sums(self._columns.count, len(offsets), kernel.lanes, weighted_column)
            return [rounded(it, COLUMN_SUM_BITS) for it in sums]

        return pixels

    def _blend_colours(self, blended: Pointer, start: Scalar, stop: Scalar) -> None:
        """Converts some columns of the task's rows, and blends them."""
        kernel, fitting = self._kernel, self._fitting
        channels = len(fitting.channels)
        count = kernel.lanes * (2 if kernel.target.registers >= 32 else 1)
        with kernel.loop(start & -2, stop, count) as x:
            sums = self._row_sums(
                x, channels, count, lambda row: colours_of(fitting, self._source.run(row, x, count))
            )
            _interleaved(sums).store(blended + x * channels)

    def _blend_bytes(self, blended: Pointer, start: Scalar, stop: Scalar) -> None:
        """Blends some bytes of the task's rows as they lie, where each channel is one of them."""
        kernel = self._kernel
        count = 4 * kernel.lanes
        with kernel.loop(start, stop, count) as byte:
            (sums,) = self._row_sums(
                byte // self._fitting.pixel_format.pixel_bytes,
                1,
                count,
                lambda row: [Integers.load(kernel, row[0] + byte, count).cast("int32")],
            )
            sums.store(blended + byte)

    def _row_sums(
        self, x: Scalar, vectors: int, length: int, values: Callable[[Row], list[Integers]]
    ) -> list[Integers]:
        """Blends the vectors that `values` gives from `x` on in each of the task's rows."""

        def weighted_row(tap: Scalar) -> list[Integers]:
            row = self._source.row(self._first_row + tap)
            # The processor does not foresee so many short streams, so the next task's are fetched.
            self._source.prefetch(row, x, ceil_divide(self._rows.count, 2))
            return [it * self._row_weight(tap) for it in values(row)]

        sums = self._sums(self._rows.count, vectors, length, weighted_row)
        return [rounded(it, ROW_SUM_BITS).cast("int16") for it in sums]

    def _sums(
        self, taps: Size, vectors: int, length: int, terms: Callable[[Scalar], list[Integers]]
    ) -> list[Integers]:
        """Sums each of the vectors that `terms` gives for a tap."""
        kernel = self._kernel
        totals = [self._repeated(0, length).variable() for _ in range(vectors)]
        with kernel.loop(0, taps) as tap:
            for total, term in zip(totals, terms(tap), strict=True):
                (Integers.load(kernel, total, length) + term).store(total)
        return [Integers.load(kernel, total, length) for total in totals]


def _interleaved(channels: Sequence[Integers]) -> Integers:
    """The vector that has the channels of each pixel side by side."""
    count = channels[0].count
    picks = [channel * count + pixel for pixel in range(count) for channel in range(len(channels))]
    return Integers.joined(channels).picked(picks)
