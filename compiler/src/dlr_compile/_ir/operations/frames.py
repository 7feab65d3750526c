"""Turning a camera's frames into a network's image."""

from dataclasses import dataclass

from dlr_compile._frames.fitting import Fitting
from dlr_compile._frames.geometry import Picture, Scaling
from dlr_compile._ir.graph import Operation
from dlr_compile._ir.signature import PartialShape, Signature, Types
from dlr_compile._sizes.polynomial import Shape

_STARTS: Types = ("uint16",)
_WEIGHTS: Types = ("int16",)


@dataclass(frozen=True)
class FrameTaps(Operation):
    """The filter of each pixel along one axis of an image: its first tap, and each tap's weight.

    The weights are [taps, pixels], in fixed point. Every tap lies in the picture, except a second
    one of weight 0 where the picture has a single pixel.
    """

    scaling: Scaling
    antialias: bool

    signature = Signature({}, [_STARTS, _WEIGHTS])


@dataclass(frozen=True)
class ResampleFrames(Operation):
    """Converts, resamples and normalises frames of [batch, bytes] to a channels-last image."""

    fitting: Fitting
    picture: Picture

    signature = Signature(
        {
            "frames": ("uint8",),
            "row_starts": _STARTS,
            "row_weights": _WEIGHTS,
            "column_starts": _STARTS,
            "column_weights": _WEIGHTS,
        },
        [("uint8", "float32")],
    )

    def result_shape(self, *shapes: Shape) -> PartialShape:
        return [shapes[0][0], self.fitting.height, self.fitting.width, len(self.fitting.channels)]
