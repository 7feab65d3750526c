"""The conversions that the native module leaves to NumPy."""

import importlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def dtype_named(name: str) -> np.dtype[Any]:
    """NumPy has no bfloat16, so that is the one of `ml_dtypes`, or without it two raw bytes."""
    if name != "bfloat16":
        return np.dtype(name)
    try:
        bfloat16: np.dtype[Any] = np.dtype(importlib.import_module("ml_dtypes").bfloat16)
    except ImportError:
        return np.dtype("V2")
    return bfloat16


def plain(value: object, declared: str | None) -> Array:
    """A contiguous array in this machine's byte order.

    Python's own numbers and lists have no dtype, so they take the declared one if it is of their
    kind or a wider one.
    """
    array = np.asarray(value)
    dtype = array.dtype.newbyteorder("=")
    if declared is not None and not hasattr(value, "dtype"):
        wanted = dtype_named(declared)
        if array.size == 0 or wanted.kind in {"i": "iuf", "u": "iuf", "f": "f"}.get(dtype.kind, ""):
            converted = array.astype(wanted, order="C")
            if wanted.kind == "f" or np.array_equal(converted, array):
                return converted
    return np.asarray(array, dtype, order="C")
