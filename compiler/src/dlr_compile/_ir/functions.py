"""The elementwise functions, each in three forms: in a kernel, on constants and on sizes."""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dlr_compile._codegen.function import Function
from dlr_compile._codegen.scalar import Scalar
from dlr_compile._dtypes import SIGNED, item_bytes, limits
from dlr_compile._ir.requirements import require
from dlr_compile._sizes import functions as sizes
from dlr_compile._sizes.polynomial import Size


@dataclass(frozen=True)
class Elementwise:
    """Operands have one type, apart from the condition of `where`."""

    in_kernel: Callable[..., Scalar]
    on_arrays: Callable[..., Any] | None = None
    on_sizes: Callable[..., Size] | None = None
    gives_bool: bool = False


def _checked_divisor(dividend: Scalar, divisor: Scalar, is_remainder: bool) -> Scalar:
    code = dividend.code
    assert isinstance(code, Function)
    if dividend.is_float:
        return divisor
    code.check(~divisor.equals(0), "cannot divide {} by zero", dividend)
    if dividend.dtype not in SIGNED:
        return divisor
    if is_remainder:
        # The remainder is 0 either way, but the smallest integer over -1 traps.
        return divisor.equals(-1).choose(1, divisor)
    overflows = dividend.equals(limits(dividend.dtype)[0]) & divisor.equals(-1)
    code.check(~overflows, f"{{}} divided by -1 does not fit {dividend.dtype}", dividend)
    return divisor


def _remainder(a: Scalar, b: Scalar) -> Scalar:
    return a.remainder(_checked_divisor(a, b, is_remainder=True))


def _modulo(a: Scalar, b: Scalar) -> Scalar:
    rest = _remainder(a, b)
    if rest.is_float:
        rest = rest.equals(0).choose(rest.math("copysign", b), rest)
    return (~rest.equals(0) & ((rest < 0) ^ (b < 0))).choose(rest + b, rest)


def _divide_arrays(a: NDArray[Any], b: NDArray[Any]) -> NDArray[Any] | None:
    if a.dtype.kind not in "iu":
        return np.asarray(a / b)
    return np.asarray((a - np.fmod(a, b)) // b) if b.all() else None


def _divide_sizes(a: Size, b: Size) -> Size:
    require(1 - sizes.equal(b, 0), "cannot divide {} by zero", a)
    signs = [sizes.select(sizes.at_least(size, 0), 1, -1) for size in (a, b)]
    return sizes.floor_divide(a * signs[0], b * signs[1]) * signs[0] * signs[1]


def _modulo_sizes(a: Size, b: Size) -> Size:
    require(1 - sizes.equal(b, 0), "cannot divide {} by zero", a)
    return sizes.modulo(a, b)


def _power(base: Scalar, exponent: Scalar) -> Scalar:
    if base.is_float:
        return base.math("pow", exponent)
    code = base.code
    assert isinstance(code, Function)
    total = code.variable(1, base.dtype)
    square = code.variable(base)
    remaining = code.variable(abs(exponent).cast("uint64"))
    with code.while_true(lambda: remaining.get() > 0):
        total.set(
            (remaining.get() & 1).cast("bool").choose(total.get() * square.get(), total.get())
        )
        square.set(square.get() * square.get())
        remaining.set(remaining.get() >> 1)
    return ((exponent < 0) & ~abs(base).equals(1)).choose(0, total.get())


def _sign(x: Scalar) -> Scalar:
    return (x > 0).choose(1, (x < 0).choose(-1, x))


def _shifted(x: Scalar, count: Scalar, shift: Callable[[Scalar, Scalar], Scalar]) -> Scalar:
    """A count past the width shifts every bit out."""
    width = 8 * item_bytes(x.dtype)
    emptied = shift(shift(x, x.like(width - 1)), x.like(1))
    return count.is_below(width).choose(shift(x, count & (width - 1)), emptied)


def _from_libm(name: str, on_arrays: Callable[..., Any]) -> Elementwise:
    return Elementwise(lambda x: x.math(name), on_arrays)


FUNCTIONS: dict[str, Elementwise] = {
    "add": Elementwise(operator.add, np.add, operator.add),
    "subtract": Elementwise(operator.sub, np.subtract, operator.sub),
    "multiply": Elementwise(operator.mul, np.multiply, operator.mul),
    "divide": Elementwise(
        lambda a, b: a / _checked_divisor(a, b, is_remainder=False), _divide_arrays, _divide_sizes
    ),
    # With the sign of the dividend, and with that of the divisor.
    "remainder": Elementwise(_remainder, None, lambda a, b: a - _divide_sizes(a, b) * b),
    "modulo": Elementwise(_modulo, None, _modulo_sizes),
    "power": Elementwise(_power),
    "negative": Elementwise(operator.neg, np.negative, operator.neg),
    "abs": Elementwise(abs, np.abs, lambda size: sizes.maximum(size, -size)),
    "sign": Elementwise(_sign, np.sign),
    "maximum": Elementwise(Scalar.maximum, np.maximum, sizes.maximum),
    "minimum": Elementwise(Scalar.minimum, np.minimum, sizes.minimum),
    "where": Elementwise(Scalar.choose, np.where, sizes.select),
    "equal": Elementwise(Scalar.equals, np.equal, sizes.equal, gives_bool=True),
    "less": Elementwise(operator.lt, np.less, lambda a, b: sizes.at_least(b, a + 1), True),
    "less_equal": Elementwise(operator.le, np.less_equal, lambda a, b: sizes.at_least(b, a), True),
    "is_nan": Elementwise(Scalar.is_nan, np.isnan, gives_bool=True),
    # Bit by bit. Only conditions are folded as sizes.
    "not": Elementwise(operator.invert, np.invert, lambda a: 1 - a),
    "and": Elementwise(operator.and_, np.bitwise_and, sizes.minimum),
    "or": Elementwise(operator.or_, np.bitwise_or, sizes.maximum),
    "xor": Elementwise(operator.xor, np.bitwise_xor, lambda a, b: 1 - sizes.equal(a, b)),
    "shift_left": Elementwise(lambda x, count: _shifted(x, count, operator.lshift)),
    "shift_right": Elementwise(lambda x, count: _shifted(x, count, operator.rshift)),
    "sigmoid": Elementwise(lambda x: 1 / ((-x).math("exp") + 1), lambda x: 1 / (np.exp(-x) + 1)),
    # To the nearest whole number, and to the even one of two.
    "round": _from_libm("rint", np.rint),
    "erf": _from_libm("erf", np.vectorize(math.erf, otypes=[float])),
    **{
        name: _from_libm(name, getattr(np, name))
        for name in ("floor", "ceil", "sqrt", "exp", "expm1", "log", "log1p")
    },
    **{
        name: _from_libm(name, getattr(np, name.replace("a", "arc", name.startswith("a"))))
        for base in ("sin", "cos", "tan")
        for name in (base, f"{base}h", f"a{base}", f"a{base}h")
    },
}
BITWISE = ("not", "and", "or", "xor")
