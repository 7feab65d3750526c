"""The jobs that are timed. Each makes a square image of floats, with channels last."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from compiler.toolkit.cases import Array

HEIGHT = 1080
WIDTH = 1920
MEAN = (123.675, 116.28, 103.53)
STD = (58.395, 57.12, 57.375)
FILL = 114


@dataclass(frozen=True)
class Case:
    pixels: Literal["rgb", "bgr", "rgba", "grey", "nv12", "i420", "yuyv"]
    fit: Literal["stretch", "letterbox"]
    side: int
    antialias: bool = False

    def __str__(self) -> str:
        return f"{self.pixels} to {self.side}, {self.fit}{', antialiased' * self.antialias}"

    @property
    def scaled_height(self) -> int:
        return round(self.side * HEIGHT / WIDTH) if self.fit == "letterbox" else self.side

    def frame(self) -> Array:
        """A frame of noise, on which two ways of resizing differ the most."""
        rows = HEIGHT * 3 // 2 if self.pixels in ("nv12", "i420") else HEIGHT
        last = {"rgb": [3], "bgr": [3], "rgba": [4], "yuyv": [2]}.get(self.pixels, [])
        return np.random.default_rng(0).integers(0, 256, (rows, WIDTH, *last), np.uint8)


CASES = [
    Case("nv12", "letterbox", 640),
    Case("nv12", "stretch", 640),
    Case("nv12", "stretch", 224),
    Case("i420", "letterbox", 640),
    Case("yuyv", "letterbox", 640),
    Case("rgb", "letterbox", 640),
    Case("rgb", "stretch", 640),
    Case("rgb", "stretch", 224),
    Case("bgr", "letterbox", 640),
    Case("rgba", "letterbox", 640),
    Case("grey", "letterbox", 640),
    Case("nv12", "letterbox", 640, antialias=True),
    Case("nv12", "stretch", 224, antialias=True),
    Case("rgb", "letterbox", 640, antialias=True),
    Case("rgb", "stretch", 224, antialias=True),
]
