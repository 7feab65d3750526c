"""All that decides how one input's frames become the network's image."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass

from dlr_compile._frames.fixed_point import YUV_TO_RGB, YuvToRgb
from dlr_compile._frames.pixel_formats import PIXEL_FORMATS, PixelFormat

# The ONNX node that the compiler puts before a network. It reads the frames and, if they are
# padded, the picture's size. It gives the image and the region, and its attribute is a `Fitting`.
DOMAIN = "dlr"
OPERATOR = "FitFrames"
ATTRIBUTE = "fitting"


@dataclass(frozen=True)
class Fitting:
    """The user's options, completed from the network's input."""

    input: str
    pixels: str
    colour_matrix: str
    colour_range: str
    padded: bool
    fit: str
    antialias: bool
    # The network's image. Its channels are "RGB", "BGR", or "L" for grey.
    height: int
    width: int
    channels: str
    layout: str
    dtype: str
    # These have a number for each of the channels, in their order.
    mean: tuple[float, ...]
    std: tuple[float, ...]
    fill: tuple[int, ...]

    @property
    def pixel_format(self) -> PixelFormat:
        return PIXEL_FORMATS[self.pixels]

    @property
    def yuv_to_rgb(self) -> YuvToRgb:
        return YUV_TO_RGB[self.colour_matrix, self.colour_range]

    @property
    def size_input(self) -> str:
        return f"{self.input}_size"

    @property
    def region_output(self) -> str:
        return f"{self.input}_region"

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @staticmethod
    def from_json(text: str | bytes) -> Fitting:
        fields = json.loads(text)
        return Fitting(**fields | {it: tuple(fields[it]) for it in ("mean", "std", "fill")})
