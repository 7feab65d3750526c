"""The three transforms of F(4, 3) along one axis, and the patches that they work on."""

from collections.abc import Sequence
from dataclasses import dataclass

from dlr_compile._schedules.codegen.values import Integer, Vector
from dlr_compile._schedules.cpu import LINE_FLOATS, ceil_div

TAPS = 3
OUTPUTS = 4
POINTS = OUTPUTS + TAPS - 1
# The interpolation points are 0, +-NEAR, +-FAR and infinity. Reciprocals close to one lose
# fewer bits than the customary 1 and 2, and their product drops out of the formulas.
NEAR = 2 / 3
FAR = 3 / 2


def transform_input(pixels: Sequence[Vector]) -> list[Vector]:
    middle = -(NEAR**2 + FAR**2)
    values = [pixels[2].times_plus(middle, pixels[0] + pixels[4])]
    for point, other in ((NEAR, FAR), (FAR, NEAR)):
        even = pixels[2].times_plus(-(other**2), pixels[4])
        odd = pixels[1].times_plus(-(other**2), pixels[3])
        values += [odd.times_plus(point, even), odd.times_plus(-point, even)]
    return [*values, pixels[3].times_plus(middle, pixels[1] + pixels[5])]


def transform_weights(taps: Sequence[Vector]) -> list[Vector]:
    values = [taps[0]]
    for point in (NEAR, FAR):
        even = taps[2].times_plus(point**2, taps[0])
        values += [taps[1].times_plus(point, even), taps[1].times_plus(-point, even)]
    return [*values, taps[2]]


def transform_output(products: Sequence[Vector]) -> list[Vector]:
    """Also divides by the Lagrange denominators, which the other two transforms leave out."""
    zero = products[0].code.splat(-0.0)
    values = [products[0], zero, zero, products[5]]
    for point, other, plus, minus in (
        (NEAR, FAR, products[1], products[2]),
        (FAR, NEAR, products[3], products[4]),
    ):
        denominator = 2 * point**2 * (point**2 - other**2)
        even_and_odd = (plus + minus, plus - minus)
        values = [
            even_and_odd[power % 2].times_plus(point**power / denominator, value)
            for power, value in enumerate(values)
        ]
    return values


@dataclass(frozen=True)
class Patches:
    batch: int
    down: int
    across: int

    @property
    def count(self) -> int:
        return self.batch * self.down * self.across

    def plane(self, channels: int) -> int:
        """Floats from one point's matrix to the next: an odd number of lines, to spread sets."""
        return (ceil_div(self.count * channels, LINE_FLOATS) | 1) * LINE_FLOATS

    def corner(self, patch: Integer) -> tuple[Integer, Integer, Integer]:
        row = patch // self.across
        return row // self.down, row % self.down * OUTPUTS, patch % self.across * OUTPUTS
