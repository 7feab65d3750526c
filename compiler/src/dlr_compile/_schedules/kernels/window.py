"""The geometry of a window that slides over an image."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Axis:
    """A window's movement along the height or the width."""

    size: int
    taps: int
    stride: int
    dilation: int
    before: int
    outputs: int

    def source(self, output: int, tap: int) -> int:
        """The input position under a tap; outside `range(size)` it is padding."""
        return output * self.stride + tap * self.dilation - self.before

    @property
    def span(self) -> int:
        return (self.taps - 1) * self.dilation + 1

    @property
    def after(self) -> int:
        """The padding that some window reaches at the far end."""
        return max(0, self.source(self.outputs - 1, self.taps - 1) + 1 - self.size)

    @property
    def padded_size(self) -> int:
        return self.before + self.size + self.after

    @property
    def is_pointwise(self) -> bool:
        return self.taps == 1 and self.stride == 1 and self.padded_size == self.size
