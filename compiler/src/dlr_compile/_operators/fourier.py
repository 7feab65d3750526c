"""The discrete Fourier transform, in n log n steps for any length.

Complex numbers are pairs along the last axis. The arithmetic is in float64.
"""

import cmath
import math
from dataclasses import dataclass

from dlr_compile._codegen.elements import Elements, Indices
from dlr_compile._codegen.function import Function
from dlr_compile._codegen.scalar import Index, Scalar, scalar
from dlr_compile._ir.compute import compute, script
from dlr_compile._ir.layout import concatenate, unsqueeze
from dlr_compile._ir.positions import arange
from dlr_compile._ir.requirements import require
from dlr_compile._ir.tensor import Tensor, as_tensor
from dlr_compile._lowering.kernel import Kernel
from dlr_compile._sizes import functions as sizes
from dlr_compile._sizes.polynomial import Size

# The factors that have a butterfly. Its code grows with the square of the factor.
_RADICES = (4, 2, 3, 5, 7, 11, 13)
# Of the longest transform. The square of a position then fits an int64.
_MOST_BITS = 30
# About how many cheap operations all the passes spend on one element.
_COST = 64


@dataclass(frozen=True)
class Complex:
    real: Scalar
    imaginary: Scalar

    @staticmethod
    def load(pairs: Elements, *at: Index) -> "Complex":
        """A last axis of 1 holds real numbers."""
        parts = pairs.shape[-1]
        real = pairs[(*at, 0)].cast("float64")
        last = pairs[(*at, parts - 1)].cast("float64")
        return Complex(real, scalar(real.code, parts).equals(2).choose(last, 0))

    def store(self, pairs: Elements, *at: Index) -> None:
        pairs[(*at, 0)] = self.real
        pairs[(*at, 1)] = self.imaginary

    def part(self, number: Scalar) -> Scalar:
        return number.equals(0).choose(self.real, self.imaginary)

    def conjugate(self) -> "Complex":
        return Complex(self.real, -self.imaginary)

    def __add__(self, other: "Complex") -> "Complex":
        return Complex(self.real + other.real, self.imaginary + other.imaginary)

    def __mul__(self, other: "Complex") -> "Complex":
        return Complex(
            self.real * other.real - self.imaginary * other.imaginary,
            self.real * other.imaginary + self.imaginary * other.real,
        )

    def turned(self, steps: int, whole: int) -> "Complex":
        """By `steps / whole` of a turn. Quarter turns are exact, and cost nothing."""
        if 4 * steps % whole:
            factor = cmath.rect(1, math.tau * steps / whole)
            return self * Complex(self.real.like(factor.real), self.real.like(factor.imag))
        result = self
        for _ in range(4 * steps // whole % 4):
            result = Complex(-result.imaginary, result.real)
        return result


def fourier(x: Tensor, sign: int, dtype: str) -> Tensor:
    """Along the last axis but one, unscaled. `sign` is that of the exponent: -1 is forward."""
    length = x.shape[-2]
    radices = _radices(length) if isinstance(length, int) else None
    if radices is None:
        return _by_convolution(x, sign, dtype)
    return _by_passes(x, sign, dtype, radices)


def _radices(length: int) -> list[int] | None:
    found = []
    for radix in _RADICES:
        while length > 1 and length % radix == 0:
            found.append(radix)
            length //= radix
    return found if length == 1 else None


def _roots(steps: Tensor, whole: Size, sign: int) -> Tensor:
    """The points of the unit circle at `steps / whole` of a turn."""
    angles = unsqueeze(steps.cast("float64") * (sign * math.tau) / as_tensor(whole, "float64"), -1)
    return concatenate([angles.apply("cos"), angles.apply("sin")], -1)


def _by_passes(x: Tensor, sign: int, dtype: str, radices: list[int] | None) -> Tensor:
    """Stockham's form, which needs no reordering. Without radices, the length is a power of 2."""
    length = x.shape[-2]

    def body(code: Kernel, row: Indices, x: Elements, roots: Elements, y: Elements) -> None:
        # Each pass reads one side and writes the other.
        sides = code.array([2, length, 2], "float64")
        with code.loop(0, length) as position:
            Complex.load(x, *row, position).store(sides, 0, position)
        side = code.variable(0)
        if radices is None:
            stride = code.variable(1)
            with code.while_true(lambda: stride.get() < length):
                _butterflies(code, sides, side.get(), roots, 2, stride.get(), sign)
                side.set(1 - side.get())
                stride.set(stride.get() * 2)
        else:
            for done, radix in enumerate(radices):
                _butterflies(code, sides, side.get(), roots, radix, math.prod(radices[:done]), sign)
                side.set(1 - side.get())
        with code.loop(0, length) as position:
            Complex.load(sides, side.get(), position).store(y, *row, position)

    inputs = [x, _roots(arange(length), length, sign)]
    outputs = [([*x.shape[:-1], 2], dtype)]
    return script("fourier", x.shape[:-2], inputs, outputs, body, length * _COST)[0]


def _butterflies(
    code: Function,
    sides: Elements,
    side: Scalar,
    roots: Elements,
    radix: int,
    stride: Index,
    sign: int,
) -> None:
    """Splits each of `stride` interleaved transforms into `radix` shorter ones."""
    apart = code.scalar(sides.shape[1]) // radix
    with code.loop(0, apart // stride) as group:
        first = group * stride
        twiddles = [Complex.load(roots, first * k) for k in range(radix)]
        with code.loop(0, stride) as lane:
            terms = [Complex.load(sides, side, first + lane + apart * j) for j in range(radix)]
            for k in range(radix):
                total = terms[0]
                for j in range(1, radix):
                    total += terms[j].turned(sign * j * k, radix)
                total = total * twiddles[k] if k else total
                total.store(sides, 1 - side, first * radix + lane + k * stride)


def _by_convolution(x: Tensor, sign: int, dtype: str) -> Tensor:
    """Bluestein's method: a convolution with a chirp, which may be padded to a power of 2."""
    length = x.shape[-2]
    problem = f"expected a transform of at most {2**_MOST_BITS} points, found {{}}"
    require(sizes.at_least(2**_MOST_BITS, length), problem, length)
    padded = 1 + sum(
        2**bit * sizes.at_least(2 * length - 2, 2**bit) for bit in range(_MOST_BITS + 1)
    )
    positions = arange(length)
    chirp = _roots((positions * positions).apply("remainder", 2 * length), 2 * length, sign)

    def modulated(code: Function, at: Indices, x: Elements, chirp: Elements) -> Scalar:
        return code.only_if(at[-2] < length, lambda: _product(at, x, chirp), 0)

    def mirrored(code: Function, at: Indices, chirp: Elements) -> Scalar:
        distance = at[0].minimum(code.scalar(padded) - at[0])
        return code.only_if(
            distance < length, lambda: Complex.load(chirp, distance).conjugate().part(at[1]), 0
        )

    shape = [*x.shape[:-2], padded, 2]
    signal = compute("fourier_chirp", shape, "float64", [x, chirp], modulated)
    response = compute("fourier_response", [padded, 2], "float64", [chirp], mirrored)
    spectra = [_by_passes(part, -1, "float64", None) for part in (signal, response)]
    filtered = compute(
        "fourier_filter", shape, "float64", spectra, lambda _, at, a, b: _product(at, a, b)
    )
    return compute(
        "fourier_unchirp",
        [*x.shape[:-1], 2],
        dtype,
        [_by_passes(filtered, 1, "float64", None), chirp],
        lambda _, at, a, b: _product(at, a, b) / padded,
    )


def _product(at: Indices, rows: Elements, factors: Elements) -> Scalar:
    return (Complex.load(rows, *at[:-1]) * Complex.load(factors, at[-2])).part(at[-1])
