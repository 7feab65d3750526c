"""Frames of noise, and the images that OpenCV and Pillow make of them."""

import cv2
import numpy as np
from PIL import Image

from compiler.tests.harness import parsed_model
from dlr_compile._onnx.framing import fittings_for, with_frames

_TO_RGB = {
    "bgr": cv2.COLOR_BGR2RGB,
    "rgba": cv2.COLOR_RGBA2RGB,
    "grey": cv2.COLOR_GRAY2RGB,
    "nv12": cv2.COLOR_YUV2RGB_NV12,
    "i420": cv2.COLOR_YUV2RGB_I420,
    "yuyv": cv2.COLOR_YUV2RGB_YUYV,
}
_LAST_AXES = {"rgb": (3,), "bgr": (3,), "rgba": (4,), "yuyv": (2,)}


def noise(pixels, height, width, batch=1):
    """Frames of random bytes, in which a filter that is slightly off shows the most."""
    rows = height * 3 // 2 if pixels in ("nv12", "i420") else height
    shape = (batch, rows, width, *_LAST_AXES.get(pixels, ()))
    return np.random.default_rng(shape).integers(0, 256, shape, "uint8")


def showing(declaration):
    """A network whose output is the image that it gets."""
    return parsed_model(f"{declaration} image", "y = Identity (image)")


def framed(model, frames):
    return with_frames(model, fittings_for(model, {"image": frames}))


def as_rgb(frame, pixels):
    return frame if pixels == "rgb" else cv2.cvtColor(frame, _TO_RGB[pixels])


def fitted(picture, height, width, fit="stretch", antialias=False, fill=114):
    """Resizes a picture as an app would, with OpenCV or, for antialiasing, with Pillow."""
    ratios = np.array([height, width]) / picture.shape[:2]
    ratio = {"stretch": ratios, "letterbox": ratios.min(), "crop": ratios.max()}[fit]
    rows, columns = (max(1, int(it + 0.5)) for it in ratio * np.array(picture.shape[:2]))
    if antialias:
        image = np.asarray(Image.fromarray(picture).resize((columns, rows), Image.BILINEAR))
    else:
        image = cv2.resize(picture, (columns, rows), interpolation=cv2.INTER_LINEAR)
    top, left = abs(height - rows) // 2, abs(width - columns) // 2
    if fit == "crop":
        return image[top : top + height, left : left + width]
    canvas = np.full((height, width, *picture.shape[2:]), fill, "uint8")
    canvas[top : top + rows, left : left + columns] = image
    return canvas


def assert_within_a_level(found, expected):
    assert found.shape == expected.shape
    assert np.abs(found.astype("float64").round(2) - expected).max() <= 1
