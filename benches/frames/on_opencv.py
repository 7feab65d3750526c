"""What an app does with OpenCV to prepare a frame, with every buffer allocated beforehand."""

from collections.abc import Callable

import cv2
import numpy as np
from PIL import Image

from benches.frames.case import FILL, MEAN, STD, Case
from compiler.toolkit.cases import Array

_YUV_TO_RGB = {
    "nv12": cv2.COLOR_YUV2RGB_NV12,
    "i420": cv2.COLOR_YUV2RGB_I420,
    "yuyv": cv2.COLOR_YUV2RGB_YUYV,
}
# These conversions commute with resizing, so they come after it, where they cost less.
_OTHERS_TO_RGB = {"bgr": cv2.COLOR_BGR2RGB, "rgba": cv2.COLOR_RGBA2RGB, "grey": cv2.COLOR_GRAY2RGB}


class OpenCv:
    def __init__(self, case: Case, frame: Array) -> None:
        self._case = case
        self._frame = frame
        # The buffer of each step, which its first call allocates.
        self._converted: Array | None = None
        self._resized: Array | None = None
        self._coloured: Array | None = None
        self._table = ((np.arange(256)[:, None, None] - np.array(MEAN)) / STD).astype("float32")
        # A letterbox's bars are written once, and each run writes only the rows between them.
        self.image = np.tile(self._table[FILL], (case.side, case.side, 1))
        top = (case.side - case.scaled_height) // 2
        self._picture = self.image[top : top + case.scaled_height]

    def ways(self) -> list[Callable[[], None]]:
        """The whole job, with each way to normalise. Which is faster depends on the machine."""
        return [self._by_table, self._by_arithmetic]

    def _by_table(self) -> None:
        cv2.LUT(self._fitted(), self._table, self._picture)

    def _by_arithmetic(self) -> None:
        cv2.subtract(self._fitted(), np.array([*MEAN, 0]), self._picture, dtype=cv2.CV_32F)
        cv2.multiply(self._picture, np.array([*(1 / it for it in STD), 0]), self._picture)

    def _fitted(self) -> Array:
        case, picture = self._case, self._frame
        if code := _YUV_TO_RGB.get(case.pixels):
            picture = self._converted = cv2.cvtColor(picture, code, self._converted)
        method = cv2.INTER_AREA if case.antialias else cv2.INTER_LINEAR
        size = (case.side, case.scaled_height)
        picture = self._resized = cv2.resize(picture, size, self._resized, interpolation=method)
        if code := _OTHERS_TO_RGB.get(case.pixels):
            picture = self._coloured = cv2.cvtColor(picture, code, self._coloured)
        return picture

    def expected(self) -> Array:
        """The image to compare with. OpenCV antialiases with another filter, so there Pillow's."""
        self._by_table()
        if self._case.antialias:
            whole = Image.fromarray(self._frame if self._converted is None else self._converted)
            size = (self._case.side, self._case.scaled_height)
            resized = np.asarray(whole.resize(size, Image.Resampling.BILINEAR))
            cv2.LUT(resized, self._table, self._picture)
        return self.image
