"""Elementary functions on vectors, which libm would compute a lane at a time."""

import math
from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from dlr_compile._codegen.vector import Mask, Vector, splat

# ln 2 in two parts; the first has so few bits that its product with an exponent is exact.
LN2_HEAD = 355 / 512
LN2_TAIL = math.log(2) - LN2_HEAD
# Adding this rounds a float to an integer and leaves that integer in the low bits.
ROUNDER = 1.5 * 2**23
EXPONENT_BIAS = 127
MANTISSA_BITS = 23
# The bits of the square root of a half, where the mantissa of a logarithm starts, and of ROUNDER.
ROOT_HALF_BITS = 0x3F3504F3
ROUNDER_BITS = 0x4B400000
# The largest magnitude of x for which e^x - 1 is computed as a polynomial.
SMALL_EXPONENT = 0.35
# The argument from which erf is 1 in single precision.
ERF_SATURATION = 4.0
# The argument from which the sigmoid, and the tanh of its half, are 1 in single precision.
SIGMOID_SATURATION = 20.0
# The argument from which the tanh of softplus is 1 in single precision.
MISH_SATURATION = 20.0
# Up to this angle, the number of quarter turns has 12 bits, and its product with 12 more is exact.
LARGEST_ANGLE = 6400.0
# A quarter turn, as three parts of 12 bits and the rest.
QUARTER_TURN = (1.5703125, 4.837512969970703e-04, 7.549533620476723e-08, 2.563344151594519e-12)


@cache
def _fit(
    function: Callable[[float], float],
    interval: tuple[float, float],
    degree: int,
    weight: Callable[[float], float] = lambda _: 1.0,
) -> list[float]:
    """Fits a polynomial, lowest power first, by least squares at Chebyshev nodes: near minimax."""
    low, high = interval
    points = low + (high - low) * (1 + np.cos(np.pi * (np.arange(200) + 0.5) / 200)) / 2
    values = [function(point) for point in points]
    weights = [weight(point) for point in points]
    # Rounded, so that the last digits of a linear algebra library do not reach the kernels.
    return [float(np.float32(c)) for c in np.polyfit(points, values, degree, w=weights)[::-1]]


def _expm1_over_x(x: float) -> float:
    return math.expm1(x) / x


def _log1p_curvature(x: float) -> float:
    return (math.log1p(x) - x) / (x * x)


def _sine_curvature(square: float) -> float:
    return (math.sin(math.sqrt(square)) / math.sqrt(square) - 1) / square


def _cosine_curvature(square: float) -> float:
    return -2 * math.sin(math.sqrt(square) / 2) ** 2 / square


def _arctangent_curvature(square: float) -> float:
    return (math.atan(math.sqrt(square)) / math.sqrt(square) - 1) / square


def _arcsine_curvature(square: float) -> float:
    return (math.asin(math.sqrt(square)) / math.sqrt(square) - 1) / square


def _log_erfc_over_x(x: float) -> float:
    return math.log(math.erfc(x)) / x


def _effect_on_erf(x: float) -> float:
    """How far an error in `_log_erfc_over_x` moves erf; the floor keeps the tail from straying."""
    return math.erfc(x) * x + 1e-6


def _horner(x: Vector, coefficients: Sequence[float]) -> Vector:
    total = splat(x.code, coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = total.times_plus(x, coefficient)
    return total


def _expm1_factor(x: Vector) -> Vector:
    return _horner(x, _fit(_expm1_over_x, (-SMALL_EXPONENT, SMALL_EXPONENT), 5))


def _reduced(x: Vector, bias: int) -> tuple[Vector, Vector]:
    """A small `r` and `p` with e^x = e^r p 2^(127 - bias), where `p` is a power of two or zero."""
    biased = x.times_plus(math.log2(math.e), ROUNDER + bias)
    exponent = biased - (ROUNDER + bias)
    rest = exponent.times_plus(-LN2_TAIL, exponent.times_plus(-LN2_HEAD, x))
    return rest, biased.on_bits("shl", MANTISSA_BITS)


def _exp_parts(x: Vector, bias: int) -> tuple[Vector, Vector]:
    """As `_reduced`, with e^r in the place of `r`."""
    rest, power = _reduced(x, bias)
    return _expm1_factor(rest).times_plus(rest, 1.0), power


def _even_part(rest: Vector) -> Vector:
    """The `c` with e^r = (c + r) / (c - r), for a small `r`.

    A function that divides anyway gets its exponential from this in fewer operations.
    """
    return _horner(rest * rest, (2.0, 1 / 6, -1 / 361))


def exp(x: Vector) -> Vector:
    """e^x. It overflows to infinity where `expf` does, and results below 2e-38 become zero."""
    # Compute half the power of two, and double the mantissa, because 2^128 itself is not a float.
    mantissa, half_power = _exp_parts(x.maximum(-87.5).minimum(89.0), EXPONENT_BIAS - 1)
    return (mantissa + mantissa) * half_power


def exp_of_negative(x: Vector) -> Vector:
    """e^x, for an `x` that is not above 0."""
    mantissa, power = _exp_parts(x.maximum(-88.0), EXPONENT_BIAS)
    return mantissa * power


def expm1(x: Vector) -> Vector:
    is_small = x.intrinsic("fabs").compare("olt", SMALL_EXPONENT)
    return is_small.choose(_expm1_factor(x) * x, exp(x) - 1.0)


def log(x: Vector) -> Vector:
    is_subnormal = x.compare("olt", 2.0**-126)
    shifted = is_subnormal.choose(x * 2.0**MANTISSA_BITS, x).on_bits("sub", ROOT_HALF_BITS)
    biased = shifted.on_bits("ashr", MANTISSA_BITS).on_bits("add", ROUNDER_BITS)
    exponent = biased - is_subnormal.choose(x.like(ROUNDER + MANTISSA_BITS), x.like(ROUNDER))
    rest = shifted.on_bits("and", 2**MANTISSA_BITS - 1).on_bits("add", ROOT_HALF_BITS) - 1.0
    curvature = _horner(rest, _fit(_log1p_curvature, (-0.293, 0.415), 8))
    small = (rest * rest).times_plus(curvature, exponent * LN2_TAIL) + rest
    result = x.compare("olt", math.inf).choose(exponent.times_plus(LN2_HEAD, small), x)
    beyond = x.compare("oeq", 0.0).choose(x.like(-math.inf), x.like(math.nan))
    return x.compare("ogt", 0.0).choose(result, beyond)


def log1p(x: Vector) -> Vector:
    rounded = x + 1.0
    # Correct for the rounding error of the sum. The correction is NaN where the logarithm is
    # infinite.
    lost = (x - (rounded - 1.0)) / rounded
    return log(rounded) + lost.compare("ord", 0.0).choose(lost, x.like(0.0))


def sigmoid(x: Vector) -> Vector:
    rest, power = _reduced(-x.maximum(-89.0).minimum(SIGMOID_SATURATION), EXPONENT_BIAS)
    even = _even_part(rest)
    return (even - rest) / power.times_plus(even + rest, even - rest)


def tanh(x: Vector) -> Vector:
    size = x.intrinsic("fabs")
    rest, power = _reduced((size + size).minimum(SIGMOID_SATURATION), EXPONENT_BIAS)
    even = _even_part(rest)
    # Near zero the power is 1, so nothing cancels.
    below, above = power - 1.0, power + 1.0
    quotient = below.times_plus(even, above * rest) / above.times_plus(even, below * rest)
    return quotient.intrinsic("copysign", x)


def tanh_of_softplus(x: Vector) -> Vector:
    """tanh(log(1 + e^x)) with one exponential, since the other and the logarithm cancel."""
    power = exp(x.minimum(MISH_SATURATION))
    excess = power * (power + 2.0)
    return excess / (excess + 2.0)


def sin(x: Vector) -> Vector:
    return _unless_huge(x, "sin", _sine(x, 0))


def cos(x: Vector) -> Vector:
    return _unless_huge(x, "cos", _sine(x, 1))


def _sine(x: Vector, added_quarters: int) -> Vector:
    biased = x.times_plus(2 / math.pi, ROUNDER)
    quarters = biased - ROUNDER
    rest = x
    for part in QUARTER_TURN:
        rest = quarters.times_plus(-part, rest)
    square = rest * rest
    eighth_turn = (0.0, 0.63)
    sine = _horner(square, _fit(_sine_curvature, eighth_turn, 3)).times_plus(square, 1.0) * rest
    cosine = _horner(square, _fit(_cosine_curvature, eighth_turn, 3)).times_plus(square, 1.0)

    def has_bit(bit: int) -> Mask:
        kept = biased.on_bits("add", added_quarters).on_bits("and", bit)
        return kept.on_bits("or", ROUNDER_BITS).compare("ogt", ROUNDER)

    value = has_bit(1).choose(cosine, sine)
    return has_bit(2).choose(-value, value)


def _unless_huge(x: Vector, function: str, usual: Vector) -> Vector:
    """`usual`, except in the lanes whose angle is too large, which libm computes one by one."""
    code = x.code
    is_huge = x.intrinsic("fabs").compare("ogt", LARGEST_ANGLE)
    before, slow, after = (code.fresh_name() for _ in range(3))
    code.do(f"br label %{before}\n{before}:")
    code.do(f"br i1 {is_huge.any()}, label %{slow}, label %{after}\n{slow}:")
    mixed = is_huge.choose(x.intrinsic(function), usual)
    code.do(f"br label %{after}\n{after}:")
    return Vector(code, code.let(f"phi {x.kind} [{usual}, %{before}], [{mixed}, %{slow}]"))


def atan(x: Vector) -> Vector:
    size = x.intrinsic("fabs")
    is_steep = size.compare("ogt", 1.0)
    slope = is_steep.choose(x.like(1.0) / size, size)
    square = slope * slope
    curvature = _horner(square, _fit(_arctangent_curvature, (0.0, 1.0), 8))
    angle = (square * curvature).times_plus(slope, slope)
    return is_steep.choose(x.like(math.pi / 2) - angle, angle).intrinsic("copysign", x)


def _small_arcsine(x: Vector) -> tuple[Mask, Vector]:
    """Whether |x| is above a half, and then half of its arccosine, or else its arcsine."""
    size = x.intrinsic("fabs")
    is_large = size.compare("ogt", 0.5)
    square = is_large.choose(size.times_plus(-0.5, 0.5), size * size)
    sine = is_large.choose(square.intrinsic("sqrt"), size)
    curvature = _horner(square, _fit(_arcsine_curvature, (0.0, 0.25), 4))
    return is_large, (square * curvature).times_plus(sine, sine)


def asin(x: Vector) -> Vector:
    is_large, angle = _small_arcsine(x)
    return is_large.choose(angle.times_plus(-2.0, math.pi / 2), angle).intrinsic("copysign", x)


def acos(x: Vector) -> Vector:
    is_large, angle = _small_arcsine(x)
    large = x.compare("olt", 0.0).choose(angle.times_plus(-2.0, math.pi), angle + angle)
    return is_large.choose(large, x.like(math.pi / 2) - angle.intrinsic("copysign", x))


def erf(x: Vector) -> Vector:
    size = x.intrinsic("fabs").minimum(ERF_SATURATION)
    coefficients = _fit(_log_erfc_over_x, (0.0, ERF_SATURATION), 8, _effect_on_erf)
    mantissa, power = _exp_parts(_horner(size, coefficients) * size, EXPONENT_BIAS)
    return (-mantissa).times_plus(power, 1.0).intrinsic("copysign", x)


def across_lanes(x: Vector, combine: Callable[[Vector, Vector], Vector]) -> Vector:
    """The combination of all lanes, in every lane."""
    distance = x.code.lanes // 2
    while distance:
        x = combine(x, x.permuted([lane ^ distance for lane in range(x.code.lanes)]))
        distance //= 2
    return x
