"""What a user says of an input that takes frames, checked as far as it can be without the model."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import Literal, get_args

from dlr_compile._errors import CompileError

Pixels = Literal["rgb", "bgr", "rgba", "grey", "nv12", "i420", "yuyv"]
Fit = Literal["stretch", "letterbox", "crop"]
ChannelOrder = Literal["rgb", "bgr"]
Layout = Literal["nchw", "nhwc"]
ColourMatrix = Literal["bt601", "bt709"]
ColourRange = Literal["limited", "full"]

# The values of each option that is a choice.
CHOICES: dict[str, tuple[str, ...]] = {
    "pixels": get_args(Pixels),
    "fit": get_args(Fit),
    "channel_order": get_args(ChannelOrder),
    "layout": get_args(Layout),
    "colour_matrix": get_args(ColourMatrix),
    "colour_range": get_args(ColourRange),
}


@dataclass(frozen=True)
class Frames:
    """Makes an input take a camera's uint8 frames, of any size, in place of a prepared image.

    The model also gains the output `INPUT_region`, which maps its results back to the frame.
    `mean`, `std` and `fill` are in pixel values from 0 to 255. Each is one number, or three in the
    order red, green and blue, whatever the frame's or the network's order is.

    Attributes:
        pixels: The frames' pixel format.
        fit: "stretch" fills the network's image, "letterbox" keeps the whole frame and its shape
            between two bars, and "crop" keeps its shape and cuts off two edges.
        antialias: Shrink as Pillow's bilinear filter does, and not as OpenCV's.
        mean: What is subtracted from each pixel.
        std: What each pixel is then divided by.
        fill: The colour of a letterbox's bars.
        channel_order: The order of the network's channels.
        layout: The order of the network's axes. By default, it is inferred from their sizes.
        colour_matrix: The standard by which YUV frames encode colours.
        colour_range: Whether the luma of YUV frames is "limited" to 16 to 235, or "full".
        padded: Take a driver's buffer as [batch, rows, bytes in a row], and the picture's height
            and width in a new input, `INPUT_size`.

    Raises:
        CompileError: An option has a value that it cannot take.
    """

    pixels: Pixels
    _: KW_ONLY
    fit: Fit = "stretch"
    antialias: bool = False
    mean: float | Sequence[float] = 0
    std: float | Sequence[float] = 1
    fill: int | Sequence[int] = 114
    channel_order: ChannelOrder = "rgb"
    layout: Layout | None = None
    colour_matrix: ColourMatrix = "bt601"
    colour_range: ColourRange = "limited"
    padded: bool = False

    def __post_init__(self) -> None:
        for option, choices in CHOICES.items():
            value = getattr(self, option)
            if value not in choices and not (option == "layout" and value is None):
                raise CompileError(
                    f"expected {option} to be one of {', '.join(choices)}, found {value!r}"
                )
        colour_of("mean", self.mean)
        if min(colour_of("std", self.std)) <= 0:
            raise CompileError(f"expected std to be above 0, found {self.std!r}")
        if any(it not in range(256) for it in colour_of("fill", self.fill)):
            raise CompileError(
                f"expected fill to be whole numbers from 0 to 255, found {self.fill!r}"
            )


def colour_of(option: str, value: float | Sequence[float]) -> tuple[float, ...]:
    """An option's red, green and blue. One number stands for all three."""
    try:
        numbers = [*value]  # type: ignore[misc]
    except TypeError:
        numbers = [value]
    are_finite = all(isinstance(it, Real) and math.isfinite(it) for it in numbers)
    if len(numbers) not in (1, 3) or not are_finite:
        raise CompileError(f"expected {option} to be one finite number or three, found {value!r}")
    return tuple(map(float, numbers)) * (3 // len(numbers))
