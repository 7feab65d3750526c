"""Fits frames with numpy, for the check. It shares only sizes and constants with the kernels."""

from collections.abc import Sequence

import numpy as np

from dlr_compile._dtypes import numpy_dtype
from dlr_compile._errors import CompileError
from dlr_compile._formats.cases import Array
from dlr_compile._frames.fitting import Fitting
from dlr_compile._frames.fixed_point import (
    BLENDED_BITS,
    GREY_BITS,
    GREY_SHARES,
    WEIGHT_BITS,
    YUV_BITS,
)
from dlr_compile._frames.geometry import (
    Picture,
    Scaling,
    picture_in,
    region_fractions,
    requirements,
    scalings,
)


def checked_picture(fitting: Fitting, frames: Array, size: Sequence[int] | Array = ()) -> Picture:
    """The picture in some frames. It raises `CompileError` if the model must refuse them."""
    sizes = tuple(map(int, size))
    for condition, problem in requirements(fitting, frames.shape, sizes):
        if not condition:
            raise CompileError("".join(map(str, problem)))
    return picture_in(fitting, frames.shape, sizes)


def fit_frames(fitting: Fitting, frames: Array, size: Sequence[int] | Array = ()) -> list[Array]:
    """The network's image, and the region."""
    picture = checked_picture(fitting, frames, size)
    down, across = scalings(fitting, picture)
    image = np.empty((len(frames), fitting.height, fitting.width, len(fitting.channels)), "uint8")
    image[:] = fitting.fill
    rows = _covered(down, fitting.height)
    columns = _covered(across, fitting.width)
    for frame, fitted in zip(frames, image, strict=True):
        colours = _colours(fitting, _components(fitting, frame, picture))
        blended = _blended(colours, down, rows, fitting.antialias, WEIGHT_BITS - BLENDED_BITS)
        turned = np.ascontiguousarray(blended.swapaxes(0, 1))
        result = _blended(turned, across, columns, fitting.antialias, WEIGHT_BITS + BLENDED_BITS)
        fitted[rows.start : rows.stop, columns.start : columns.stop] = result.swapaxes(0, 1)
    if fitting.dtype != "uint8":
        factors = (1 / np.array(fitting.std)).astype("float32")
        image = (image - np.array(fitting.mean, "float32")) * factors
    if fitting.layout == "nchw":
        image = image.transpose(0, 3, 1, 2)
    numerators, denominators = np.array(region_fractions(fitting, picture), "float32")
    return [image.astype(numpy_dtype(fitting.dtype), order="C"), numerators / denominators]


def _components(fitting: Fitting, frame: Array, picture: Picture) -> dict[str, Array]:
    """Each component of one frame, with a sample for every pixel."""
    height, width = int(picture.height), int(picture.width)
    rows = frame.reshape(len(frame), -1).astype("int32")
    pixel_bytes = fitting.pixel_format.pixel_bytes
    packed = rows[:height, : width * pixel_bytes].reshape(height, width, pixel_bytes)
    if not fitting.pixel_format.is_yuv:
        names = "L" if fitting.pixels == "grey" else fitting.pixels.upper()
        return {name: packed[..., number] for number, name in enumerate(names)}
    chroma = rows[len(rows) * 2 // 3 :]
    if fitting.pixels == "yuyv":
        u, v = packed[:, 0::2, 1], packed[:, 1::2, 1]
    elif fitting.pixels == "nv12":
        u, v = chroma[:, 0::2].repeat(2, 0), chroma[:, 1::2].repeat(2, 0)
    else:
        u, v = chroma.reshape(2, len(chroma), -1).repeat(2, 1)
    u, v = (it.repeat(2, 1)[:height, :width] for it in (u, v))
    return {"Y": packed[..., 0], "U": u, "V": v}


def _colours(fitting: Fitting, components: dict[str, Array]) -> Array:
    """The picture in the network's channels, as [height, width, channels]."""
    if "Y" in components:
        by = fitting.yuv_to_rgb
        luma = np.maximum(components["Y"] - by.black, 0) * by.luma
        u, v = components["U"] - 128, components["V"] - 128
        sums = {
            "R": luma + by.red_v * v,
            "G": luma + by.green_u * u + by.green_v * v,
            "B": luma + by.blue_u * u,
            "L": luma,
        }
        colours = {it: _rounded(sums[it], YUV_BITS).clip(0, 255) for it in fitting.channels}
    elif "L" in components:
        colours = dict.fromkeys("RGBL", components["L"])
    else:
        grey = np.stack([components[it] for it in "RGB"], -1) @ np.array(GREY_SHARES, "int32")
        colours = {**components, "L": _rounded(grey, GREY_BITS)}
    return np.stack([colours[it] for it in fitting.channels], -1)


def _covered(scaling: Scaling, length: int) -> range:
    """The pixels of the image that the picture covers along an axis."""
    return range(max(int(scaling.offset), 0), min(int(scaling.offset + scaling.scaled), length))


def _blended(lines: Array, scaling: Scaling, places: range, antialias: bool, bits: int) -> Array:
    """Resamples the first axis with a triangle filter, and drops so many bits of each sum."""
    source, scaled = int(scaling.source), int(scaling.scaled)
    # In this unit, the centres of the picture's pixels and of the image's are all whole numbers.
    centres = (2 * np.arange(source) + 1) * scaled
    radius = 2 * (max(source, scaled) if antialias else scaled)
    sums = []
    for place in places:
        heights = radius - abs(centres - (2 * (place - int(scaling.offset)) + 1) * source)
        (taps,) = np.nonzero(heights > 0)
        running = heights[taps].cumsum()
        weights = np.diff(((running << WEIGHT_BITS) + running[-1] // 2) // running[-1], prepend=0)
        sums.append(np.einsum("t,t...->...", weights.astype("int32"), lines[taps]))
    return _rounded(np.stack(sums), bits)


def _rounded(numbers: Array, bits: int) -> Array:
    return np.asarray((numbers + (1 << bits - 1)) >> bits)
