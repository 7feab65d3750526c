"""Operations on images, whose axes are the batch, the channels and any number of spatial ones."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from dlr_compile._dtypes import FLOATS, INTEGERS
from dlr_compile._ir.graph import Operation, ShapePreserving, Update
from dlr_compile._ir.signature import ANY, INT64, SAME, PartialShape, Signature
from dlr_compile._sizes import functions as sizes
from dlr_compile._sizes.polynomial import Shape, Size, product


@dataclass(frozen=True)
class Axis:
    """How a sliding window moves along one spatial axis.

    `taps` is the kernel's size, which is open only if the weights' shape is. `before` is the
    leading padding, and `outputs` is the number of windows.
    """

    size: Size
    taps: Size
    stride: int
    dilation: int
    before: Size
    outputs: Size

    def source(self, output: Size, tap: Size) -> Size:
        """The input position under a tap; outside `range(size)` it is padding."""
        return output * self.stride + tap * self.dilation - self.before

    @property
    def span(self) -> Size:
        return (self.taps - 1) * self.dilation + 1

    @property
    def after(self) -> Size:
        """The padding that some window reaches at the far end."""
        return sizes.maximum(0, self.source(self.outputs - 1, self.taps - 1) + 1 - self.size)

    @property
    def is_padded(self) -> bool:
        return (self.before, self.after) != (0, 0)

    @property
    def padded_size(self) -> Size:
        return self.before + self.size + self.after

    @property
    def is_pointwise(self) -> bool:
        return (self.taps, self.stride, self.before, self.outputs) == (1, 1, 0, self.size)


def tap_count(axes: Sequence[Axis]) -> Size:
    return product(axis.taps for axis in axes)


@dataclass(frozen=True)
class Conv(Operation):
    """A convolution with weights of [filters, channels of one group, *taps]. Padding is 0."""

    axes: tuple[Axis, ...]
    groups: int
    signature = Signature({"image": SAME, "weights": SAME})

    def result_shape(self, *shapes: Shape) -> PartialShape:
        image, weights = shapes
        return [image[0], weights[0], *(axis.outputs for axis in self.axes)]


@dataclass(frozen=True)
class ConvTranspose(Operation):
    """A transposed convolution with weights of [channels, filters of one group, *taps].

    `axes` are those of the convolution that leads back: `size` is the result's and `outputs` the
    image's, and each tap of each pixel adds to the result at `source`, if that lies inside.
    """

    axes: tuple[Axis, ...]
    groups: int
    signature = Signature({"image": SAME, "weights": SAME})

    def result_shape(self, *shapes: Shape) -> PartialShape:
        image, weights = shapes
        return [image[0], weights[1] * self.groups, *(axis.size for axis in self.axes)]


@dataclass(frozen=True)
class Pool(Operation):
    """The base of the operations that reduce each window of each channel, ignoring padding."""

    axes: tuple[Axis, ...]
    signature = Signature({"image": SAME})

    def result_shape(self, *shapes: Shape) -> PartialShape:
        return [*shapes[0][:2], *(axis.outputs for axis in self.axes)]


@dataclass(frozen=True)
class MaxPool(Pool):
    """The largest element of each window."""


@dataclass(frozen=True)
class SumPool(Pool):
    """The sum of each window."""


@dataclass(frozen=True)
class AveragePool(Pool):
    """The sum of each window, divided by the number of its taps that lie within `counted`."""

    # For each axis, the first position that counts and the one after the last.
    counted: tuple[tuple[Size, Size], ...]


@dataclass(frozen=True)
class MaxPoolIndices(Pool):
    """The position, in the flattened image, of the largest element of each window."""

    is_column_major: bool
    signature = Signature({"image": ANY}, [INT64])


@dataclass(frozen=True)
class MaxUnpool(Update):
    """Writes each element at its position in a flattened image."""

    signature = Signature({"x": SAME, "positions": INTEGERS, "image": SAME})


@dataclass(frozen=True)
class OverlapAdd(Operation):
    """Adds up blocks of [batch, channels, *taps, *windows] where they overlap in the image."""

    axes: tuple[Axis, ...]
    signature = Signature({"blocks": SAME})


@dataclass(frozen=True)
class NeighbouringSquares(ShapePreserving):
    """The sum of the squares of `taps` channels around each, for local response normalisation."""

    taps: int
    signature = Signature({"image": SAME})


@dataclass(frozen=True)
class Resize(Operation):
    """Resamples `axes`. Each has a table that says where its outputs lie in the input.

    A table holds int64 positions for the mode "nearest", and float32 coordinates for "linear".
    """

    mode: Literal["nearest", "linear"]
    axes: tuple[int, ...]
    signature = Signature({"x": SAME, "tables": ANY}, repeats_last=True)

    def result_shape(self, *shapes: Shape) -> PartialShape:
        tables = dict(zip(self.axes, shapes[1:], strict=True))
        return [tables[axis][0] if axis in tables else n for axis, n in enumerate(shapes[0])]


@dataclass(frozen=True)
class Resample(Operation):
    """Filters along `axis`. The tables have a row for each output, and a column for each tap."""

    axis: int
    signature = Signature({"x": SAME, "positions": INT64, "weights": FLOATS})


@dataclass(frozen=True)
class GridSample(Operation):
    """Reads an image at coordinates from -1 to 1, with the attributes of ONNX's operator."""

    mode: str
    padding: str
    aligns_corners: bool
    signature = Signature({"image": SAME, "grid": FLOATS})


@dataclass(frozen=True)
class DeformedWindows(Operation):
    """The samples under the shifted taps of a deformable convolution, times an optional mask.

    The result is [batch, channels, *taps, *windows], and each of `groups` has offsets of its own.
    """

    axes: tuple[Axis, ...]
    groups: int
    signature = Signature({"image": SAME, "offsets": FLOATS, "mask": FLOATS}, repeats_last=True)


@dataclass(frozen=True)
class RoiAlign(Operation):
    """Cuts each region into the result's bins, and samples the image evenly within each bin."""

    # The number of samples along each side of a bin, or 0 for about one per pixel.
    samples: int
    scale: float
    # What is subtracted from a region's edges: half a pixel, or nothing.
    shift: float
    takes_largest: bool
    signature = Signature({"image": SAME, "regions": FLOATS, "image_numbers": INTEGERS})


@dataclass(frozen=True)
class MaxRoiPool(Operation):
    """Cuts each region into the result's bins, and takes the largest pixel of each."""

    scale: float
    signature = Signature({"image": SAME, "regions": FLOATS})


@dataclass(frozen=True)
class Suppression(Operation):
    """Non-maximum suppression, which keeps at most `most` boxes for each image and class.

    The result has a row for each image and class: the number of boxes kept, and then their indices,
    best first. A row has room for every box, and the entries after the kept ones must not be read.
    A box is given by two opposite corners. It is a candidate if it scores above `least_score`, and
    is dropped if its intersection over union with a better kept box is above `overlap`. Of boxes
    with equal scores, the first is better.
    """

    most: Size
    signature = Signature(
        {"boxes": FLOATS, "scores": FLOATS, "overlap": FLOATS, "least_score": FLOATS},
        [("int32",)],
        repeats_last=True,
    )


@dataclass(frozen=True)
class KeptBoxes(Operation):
    """Lists the image, class and box index of each box that `Suppression` kept."""

    signature = Signature({"rows": ("int32",)}, [INT64])
