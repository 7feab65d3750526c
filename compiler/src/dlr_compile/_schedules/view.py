"""A tensor as strides over another one's memory, so that layout changes cost no copy."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod

import numpy as np
from numpy.typing import NDArray

from dlr_compile._tvm import relay

Shape = tuple[int, ...]
Floats = NDArray[np.float32]

TO_CHANNELS_LAST = (0, 2, 3, 1)
TO_CHANNELS_FIRST = (0, 3, 1, 2)


def row_major_strides(shape: Shape) -> Shape:
    return tuple(prod(shape[axis + 1 :]) for axis in range(len(shape)))


def inverse(order: Sequence[int]) -> Shape:
    return tuple(order.index(axis) for axis in range(len(order)))


def runs(shape: Shape, strides: Shape) -> list[tuple[int, int]]:
    """Size and stride of each axis, after merging neighbours that are evenly spaced."""
    merged: list[tuple[int, int]] = []
    for size, stride in zip(shape, strides, strict=True):
        if merged and merged[-1][1] == size * stride:
            merged[-1] = (merged[-1][0] * size, stride)
        elif size > 1:
            merged.append((size, stride))
    return merged


@dataclass(frozen=True)
class View:
    """`dtype` is how the elements are stored: a view of uint8 stands for their float values."""

    base: relay.Expr
    base_shape: Shape
    dtype: str
    shape: Shape
    strides: Shape
    offset: int = 0

    @staticmethod
    def whole(base: relay.Expr, shape: Shape, dtype: str = "float32") -> View:
        return View(base, shape, dtype, shape, row_major_strides(shape))

    @staticmethod
    def of_array(array: NDArray[np.generic]) -> View:
        array = np.array(array, order="C")
        return View.whole(relay.const(array, str(array.dtype)), array.shape, str(array.dtype))

    @property
    def is_constant(self) -> bool:
        return isinstance(self.base, relay.Constant)

    @property
    def is_contiguous(self) -> bool:
        expected = row_major_strides(self.shape)
        axes = zip(self.shape, self.strides, expected, strict=True)
        return self.dtype == "float32" and all(size == 1 or a == b for size, a, b in axes)

    @property
    def is_plain(self) -> bool:
        """Whether this is all of the base, in the base's order."""
        return self.is_contiguous and prod(self.shape) == prod(self.base_shape)

    def array(self) -> Floats:
        """The elements of a constant."""
        flat = self.base.data.numpy().astype(np.float32, copy=False).reshape(-1)
        strides = [stride * flat.itemsize for stride in self.strides]
        return np.lib.stride_tricks.as_strided(flat[self.offset :], self.shape, strides)

    def memory_order(self) -> Shape:
        """The axes from the outermost in memory to the innermost; unit axes keep their place."""
        moving = [axis for axis, size in enumerate(self.shape) if size > 1 and self.strides[axis]]
        by_stride = iter(sorted(moving, key=lambda axis: -self.strides[axis]))
        return tuple(next(by_stride) if a in moving else a for a in range(len(self.shape)))

    def transposed(self, order: Sequence[int]) -> View:
        shape = tuple(self.shape[axis] for axis in order)
        return replace(self, shape=shape, strides=tuple(self.strides[axis] for axis in order))

    def sliced(self, axis: int, positions: range) -> View:
        shape = list(self.shape)
        strides = list(self.strides)
        offset = self.offset + positions.start * strides[axis]
        shape[axis] = len(positions)
        strides[axis] *= positions.step
        return replace(self, shape=tuple(shape), strides=tuple(strides), offset=offset)

    def broadcast(self, shape: Shape) -> View:
        own = (0 if n == 1 else s for n, s in zip(self.shape, self.strides, strict=True))
        return replace(self, shape=shape, strides=(0,) * (len(shape) - len(self.shape)) + (*own,))

    def reshaped(self, shape: Shape) -> View | None:
        """The same elements in a new shape, if strides can express that."""
        remaining = runs(self.shape, self.strides)
        strides = []
        size = 1
        stride = 1
        for extent in reversed(shape):
            if size == 1 and extent > 1:
                size, stride = remaining.pop()
            if size % extent:
                return None
            strides.append(stride)
            size = size // extent
            stride = stride * extent
        return replace(self, shape=shape, strides=tuple(reversed(strides)))
