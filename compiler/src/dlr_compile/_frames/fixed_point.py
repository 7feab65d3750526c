"""The constants of the integer arithmetic that turns a frame into an image.

Each pixel is converted to bytes of the network's colours. Rows are then blended, and last columns.
All of it is in integers, so that every back end and the check's reference get the same image.
"""

from dataclasses import dataclass

# The weights of one blend add up to 2 to this power.
WEIGHT_BITS = 14
# The bits of fraction that a blend of rows keeps. With these it fits int16.
BLENDED_BITS = 7

# The bits of fraction in the factors of a `YuvToRgb`.
YUV_BITS = 20
# The shares of red, green and blue in grey, as in OpenCV, and their bits of fraction.
GREY_SHARES = (9798, 19235, 3735)
GREY_BITS = 15


@dataclass(frozen=True)
class YuvToRgb:
    """The factors by which luma above black, and chroma above 128, add to each colour."""

    black: int
    luma: int
    red_v: int
    green_u: int
    green_v: int
    blue_u: int


def _scaled(black: int, *factors: float) -> YuvToRgb:
    return YuvToRgb(black, *(round(it * 2**YUV_BITS) for it in factors))


# The conversions, by colour matrix and range. The first has OpenCV's digits, and gives its bytes.
YUV_TO_RGB = {
    ("bt601", "limited"): _scaled(16, 1.164, 1.596, -0.391, -0.813, 2.018),
    ("bt601", "full"): _scaled(0, 1, 1.402, -0.344136, -0.714136, 1.772),
    ("bt709", "limited"): _scaled(16, 1.164384, 1.792741, -0.213249, -0.532909, 2.112402),
    ("bt709", "full"): _scaled(0, 1, 1.5748, -0.187324, -0.468124, 1.8556),
}
