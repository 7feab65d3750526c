"""Where each pixel format keeps its samples."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Plane:
    """Rows of bytes, each a series of equal groups. A group covers one pixel or two."""

    group_bytes: int
    # Each component's letter, with the byte of a group that it has for each of the group's pixels.
    components: tuple[tuple[str, tuple[int, ...]], ...]
    # The number of the picture's rows that share one row of the plane.
    shared_by_rows: int = 1

    @property
    def group_pixels(self) -> int:
        return len(self.components[0][1])

    def bytes_of(self, pixel: int) -> dict[str, int]:
        """Where each component of a pixel lies, if pixels and bytes count from a group's start."""
        group, place = divmod(pixel, self.group_pixels)
        return {name: group * self.group_bytes + at[place] for name, at in self.components}


@dataclass(frozen=True)
class PixelFormat:
    # The planes in the order of memory. Their components are R, G and B, or Y, U and V, or L for
    # a grey level.
    planes: tuple[Plane, ...]

    @property
    def pixel_bytes(self) -> int:
        """The size of a pixel in the first plane. Above 1, it is the last axis of a frame."""
        return self.planes[0].group_bytes // self.planes[0].group_pixels

    @property
    def is_yuv(self) -> bool:
        return "Y" in self.planes[0].bytes_of(0)

    @property
    def has_chroma_rows(self) -> bool:
        """Whether a frame has half as many rows again, which hold the chroma."""
        return len(self.planes) > 1


_RGB = (("R", (0,)), ("G", (1,)), ("B", (2,)))
_LUMA = Plane(1, (("Y", (0,)),))

PIXEL_FORMATS = {
    "rgb": PixelFormat((Plane(3, _RGB),)),
    "bgr": PixelFormat((Plane(3, (("B", (0,)), ("G", (1,)), ("R", (2,)))),)),
    "rgba": PixelFormat((Plane(4, _RGB),)),
    "grey": PixelFormat((Plane(1, (("L", (0,)),)),)),
    "nv12": PixelFormat((_LUMA, Plane(2, (("U", (0, 0)), ("V", (1, 1))), 2))),
    "i420": PixelFormat((_LUMA, Plane(1, (("U", (0, 0)),), 2), Plane(1, (("V", (0, 0)),), 2))),
    "yuyv": PixelFormat((Plane(4, (("Y", (0, 2)), ("U", (1, 1)), ("V", (3, 3)))),)),
}
