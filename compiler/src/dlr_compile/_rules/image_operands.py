"""What the rules for images share: the image in the kernels' form, and guesses at its size."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from dlr_compile._ir.graph import Value, is_a
from dlr_compile._ir.operations.images import Axis
from dlr_compile._ir.operations.layout import Concatenate
from dlr_compile._kernels.images.layout import Parts
from dlr_compile._lowering.context import Context
from dlr_compile._plan.view import View
from dlr_compile._rules.fusion import channels_last
from dlr_compile._sizes.functions import estimate
from dlr_compile._sizes.polynomial import Size, product

# The size to expect of an open height or width. An open batch is taken as 1.
LIKELY_SIDE = 320
# The most operands of a concatenation that are read in place. Each has code of its own.
MOST_PARTS = 8
# The most rows in a window of a layer that runs row by row, which holds them all in a ring.
MOST_ROWS = 32
# The fewest channels, and the largest share of taps inside, that repay testing for padding.
FEWEST_CLIPPED = 32
MOST_INSIDE = 0.85

UNIT_AXIS = Axis(size=1, taps=1, stride=1, dilation=1, before=0, outputs=1)


def likely(size: Size) -> int:
    """The value to expect of a size that depends on an image's sides."""
    return estimate(size, LIKELY_SIDE)


def likely_elements(image: Value) -> int:
    return estimate(image.shape[0], 1) * likely(product(image.shape[1:]))


def likely_share_inside(axes: Sequence[Axis]) -> float:
    """Of all the windows' taps, the share that does not fall on padding."""
    share = 1.0
    for axis in axes:
        outputs = max(1, likely(axis.outputs))
        inside = 0
        for tap in range(int(axis.taps)):
            first = likely(axis.source(0, tap))
            ends = (-((first - edge) // axis.stride) for edge in (0, likely(axis.size)))
            start, stop = (min(max(end, 0), outputs) for end in ends)
            inside += stop - start
        share *= inside / (outputs * int(axis.taps))
    return share


def is_better_clipped(channels: int, axes: Sequence[Axis]) -> bool:
    return channels >= FEWEST_CLIPPED and likely_share_inside(axes) <= MOST_INSIDE


def parts_of(context: Context, image: Value) -> list[View]:
    """An image's channels-last views: the operands of a concatenation, which need never exist."""
    producer = context.flow.producer.get(image)
    is_joined = is_a(producer, Concatenate) and producer.operation.axis == 1
    values = [image]
    if producer and is_joined and len(producer.inputs) <= MOST_PARTS:
        values = producer.inputs if context.flow.only_user(image) else values
    return [context.view(value).transposed(channels_last(image.rank)) for value in values]


@dataclass(frozen=True)
class Windows:
    """A node's windows, on two axes unless it needs more. A single one is the second."""

    image: Value
    axes: tuple[Axis, ...]
    # For each of `axes`, the number of the node's axis, unless it was added.
    origins: tuple[int | None, ...]

    @staticmethod
    def of(image: Value, axes: Sequence[Axis]) -> Windows:
        moving = [n for n, axis in enumerate(axes) if not (axis.is_pointwise and axis.size == 1)]
        origins = (*[None] * (2 - len(moving)), *moving)
        return Windows(image, tuple(UNIT_AXIS if n is None else axes[n] for n in origins), origins)

    @property
    def can_run_by_rows(self) -> bool:
        """Whether the windows move along exactly two of the node's axes, and span a few rows."""
        span = self.axes[0].span
        has_rows = len(self.origins) == 2 and None not in self.origins
        return has_rows and isinstance(span, int) and span <= MOST_ROWS

    def parts(self, context: Context) -> Parts:
        return [self.on_own_axes(part) for part in parts_of(context, self.image)]

    def on_own_axes(self, image: View) -> View:
        """A channels-last view of the node's image, with one spatial axis for each of `axes`."""
        shape = (1 if n is None else image.shape[1 + n] for n in self.origins)
        strides = (0 if n is None else image.strides[1 + n] for n in self.origins)
        return replace(
            image,
            shape=(image.shape[0], *shape, image.shape[-1]),
            strides=(image.strides[0], *strides, image.strides[-1]),
        )
