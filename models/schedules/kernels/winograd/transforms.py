"""The three transforms of F(4, 3) along one axis, and the patches that they work on."""

from collections.abc import Sequence
from dataclasses import dataclass

from models.schedules.codegen.values import Integer, Vector
from models.schedules.cpu import LINE_FLOATS, ceil_div

TAPS, OUTPUTS = 3, 4
POINTS = OUTPUTS + TAPS - 1
# The interpolation points are 0, +-NEAR, +-FAR and infinity. Reciprocals close to one lose
# fewer bits than the customary 1 and 2, and their product drops out of the formulas.
NEAR, FAR = 2 / 3, 3 / 2


def transform_input(d: Sequence[Vector]) -> list[Vector]:
    middle = -(NEAR**2 + FAR**2)
    values = [d[2].times_plus(middle, d[0] + d[4])]
    for point, other in ((NEAR, FAR), (FAR, NEAR)):
        even, odd = d[2].times_plus(-(other**2), d[4]), d[1].times_plus(-(other**2), d[3])
        values += [odd.times_plus(point, even), odd.times_plus(-point, even)]
    return [*values, d[3].times_plus(middle, d[1] + d[5])]


def transform_weights(g: Sequence[Vector]) -> list[Vector]:
    values = [g[0]]
    for point in (NEAR, FAR):
        even = g[2].times_plus(point**2, g[0])
        values += [g[1].times_plus(point, even), g[1].times_plus(-point, even)]
    return [*values, g[2]]


def transform_output(m: Sequence[Vector]) -> list[Vector]:
    """Also divides by the Lagrange denominators, which the other two transforms leave out."""
    zero = m[0].code.splat(-0.0)
    values = [m[0], zero, zero, m[5]]
    for point, other, plus, minus in ((NEAR, FAR, m[1], m[2]), (FAR, NEAR, m[3], m[4])):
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
