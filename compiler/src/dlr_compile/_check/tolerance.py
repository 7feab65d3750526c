"""How far two right computations of a tensor may be apart.

An element may differ by a share of its own size plus the same share of the tensor's scale, since
a sum's rounding error follows its terms and not its result. Integers must be equal.
"""

from collections.abc import Collection

import numpy as np

from dlr_compile._dtypes import FLOATS
from dlr_compile._formats.cases import Array
from dlr_compile._recipes.recipe import Precision

FULL_PRECISION = 1e-4
# The relative tolerance for each 16-bit float type: about five units in its last place.
_SHARES_OF_TYPES = {"float16": 5e-3, "bfloat16": 4e-2}
# The error that the manual allows each precision, as `accuracy.Deviation` measures it.
BOUNDS = {Precision.FP16: 0.02, Precision.HALF: 0.05, Precision.INT8: 0.1, Precision.INT4: 0.25}
# What a stored case of a quantised model allows at least: two or three steps of an int8 output.
QUANTISED = 0.02
# The absolute error that is always allowed. onnxruntime's Sigmoid, Tanh and Erf are off by some
# 1e-7, however small their result is.
FLOOR = 1e-6
# The floor for operators that are as exact on tiny numbers as on large ones.
LEAST_FLOOR = float(np.finfo("float32").smallest_normal)
# For an output, the floor is at most this share of its largest value, or zeros would agree with it.
_HIGHEST_FLOOR = 0.01
# A tensor's scale is at most this many times its median, so that a few huge elements, such as those
# of a mask, do not excuse errors in all the others.
_MOST_MEDIANS = 100
_SAMPLE = 10_007


def share_for(precision: Precision, dtypes: Collection[str]) -> float:
    """The relative tolerance for a model of that precision, whose values have these types."""
    shares = (_SHARES_OF_TYPES.get(dtype, FULL_PRECISION) for dtype in dtypes)
    return max([BOUNDS.get(precision, FULL_PRECISION), *shares])


def is_float(array: object) -> bool:
    return isinstance(array, np.ndarray) and array.dtype.name in FLOATS


def widened(array: Array) -> Array:
    return array.astype("float32") if array.itemsize == 2 and is_float(array) else array


def magnitudes(array: Array) -> Array:
    """The absolute values as floats, with 0 for a NaN or an infinity."""
    absolute = np.abs(widened(array) if is_float(array) else array.astype("float64"))
    return np.where(np.isfinite(absolute), absolute, 0)


def largest(array: Array) -> float:
    return float(magnitudes(array).max(initial=0))


def allowance(expected: Array, share: float, floor: float) -> Array:
    if not is_float(expected):
        return np.zeros(())
    absolute = magnitudes(expected)
    present = absolute[absolute > 0]
    scale = float(present.max(initial=0))
    if present.size and share == FULL_PRECISION:
        median = float(np.median(present[:: 1 + present.size // _SAMPLE].astype("float64")))
        scale = min(scale, _MOST_MEDIANS * median)
    return np.asarray(share * absolute + (share * scale + floor))


def distance(a: Array, b: Array) -> Array:
    """The absolute difference of each element. A NaN is infinitely far from all but a NaN."""
    if not is_float(a):
        # float64 cannot tell large neighbouring integers apart, so unequal ones differ by at least
        # 1.
        return np.asarray(np.maximum(np.abs(a.astype("float64") - b.astype("float64")), a != b))
    a = widened(a)
    b = widened(b)
    with np.errstate(all="ignore"):
        gap = np.abs(a - b)
    is_same = (a == b) | (np.isnan(a) & np.isnan(b))
    return np.where(is_same, 0, np.where(np.isnan(gap), np.inf, gap))


def are_alike(a: Array, b: Array) -> bool:
    return (a.dtype, a.shape) == (b.dtype, b.shape)


def agrees(expected: Array, found: Array, share: float, floor: float) -> bool:
    return are_alike(expected, found) and bool(
        (distance(expected, found) <= allowance(expected, share, floor)).all()
    )


def output_agrees(expected: Array, found: Array, share: float) -> bool:
    return agrees(expected, found, share, min(FLOOR, _HIGHEST_FLOOR * largest(expected)))
