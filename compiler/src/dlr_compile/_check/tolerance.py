"""How far two right computations of a tensor may be apart.

An element may differ by a share of its own size plus the same share of the tensor's scale, since
a sum's rounding error follows its terms and not its result. Integers must be equal.
"""

import math
from collections.abc import Collection, Sequence

import numpy as np

from dlr_compile._dtypes import FLOATS
from dlr_compile._formats.cases import Array, Tolerances
from dlr_compile._recipes.recipe import Precision

FULL_PRECISION = 1e-4
# About five steps of each type.
_SHARES_OF_TYPES = {"float16": 5e-3, "bfloat16": 4e-2}
_SHARES_OF_RECIPES = {Precision.FP16: 0.02, Precision.INT8: 0.1}
# What a stored case of a quantised model allows at least: two or three steps of an int8 output.
QUANTISED = 0.02
# onnxruntime's Sigmoid, Tanh and Erf are right to some 1e-7, however small their result is.
_FLOOR = 1e-6
# A few huge elements, such as those of a mask, must not excuse errors in all the others.
_MOST_MEDIANS = 100
_SAMPLE = 10_007


def share_for(precision: Precision, dtypes: Collection[str]) -> float:
    """For a model whose values have these types."""
    shares = (_SHARES_OF_TYPES.get(dtype, FULL_PRECISION) for dtype in dtypes)
    return max([_SHARES_OF_RECIPES.get(precision, FULL_PRECISION), *shares])


def is_float(array: object) -> bool:
    return isinstance(array, np.ndarray) and array.dtype.name in FLOATS


def widened(array: Array) -> Array:
    return array.astype("float32") if array.itemsize == 2 and is_float(array) else array


def largest(array: Array) -> float:
    magnitudes = np.abs(array.astype("float64"))
    return float(magnitudes.max(initial=0, where=np.isfinite(magnitudes)))


def allowance(expected: Array, share: float) -> Array:
    if not is_float(expected):
        return np.zeros(())
    magnitudes = np.abs(widened(expected))
    magnitudes = np.where(np.isfinite(magnitudes), magnitudes, 0)
    present = magnitudes[magnitudes > 0]
    scale = float(present.max(initial=0))
    if present.size and share == FULL_PRECISION:
        median = float(np.median(present[:: 1 + present.size // _SAMPLE].astype("float64")))
        scale = min(scale, _MOST_MEDIANS * median)
    return np.asarray(share * magnitudes + (share * scale + _FLOOR))


def distance(a: Array, b: Array) -> Array:
    """For each element. A NaN is infinitely far from all but a NaN."""
    if not is_float(a):
        # Floats cannot tell large neighbours apart.
        return np.asarray(np.maximum(np.abs(a.astype("float64") - b.astype("float64")), a != b))
    a = widened(a)
    b = widened(b)
    with np.errstate(all="ignore"):
        gap = np.abs(a - b)
    is_same = (a == b) | (np.isnan(a) & np.isnan(b))
    return np.where(is_same, 0, np.where(np.isnan(gap), np.inf, gap))


def are_alike(a: Array, b: Array) -> bool:
    return (a.dtype, a.shape) == (b.dtype, b.shape)


def agrees(expected: Array, found: Array, share: float) -> bool:
    return are_alike(expected, found) and bool(
        (distance(expected, found) <= allowance(expected, share)).all()
    )


def usual_tolerances(expected: Sequence[Array], share: float) -> Tolerances:
    """For a stored case, which has one pair of numbers for all its outputs."""
    if share == FULL_PRECISION:
        return Tolerances(rtol=share, atol=share)
    return Tolerances(
        rtol=0.0, atol=share * max(map(largest, filter(is_float, expected)), default=0)
    )


def tolerances_that_pass(
    usual: Tolerances, expected: Sequence[Array], found: Sequence[Array]
) -> Tolerances | None:
    """With a factor of two to spare, for another libm. `None` if no tolerance bridges the gap."""
    atol = usual.atol
    for theirs, ours in zip(expected, found, strict=True):
        if not are_alike(theirs, ours):
            return None
        magnitudes = np.nan_to_num(np.abs(theirs.astype("float64")), posinf=0)
        excess = distance(theirs, ours) - usual.rtol * magnitudes
        atol = max(atol, 2 * float(excess.max(initial=0)))
    return Tolerances(usual.rtol, atol) if math.isfinite(atol) else None
