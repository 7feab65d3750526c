"""Nodes that resample some axes of a tensor. Tables say where each output lies in the input.

A table is a constant if the sizes are fixed, and otherwise a tensor that each run computes.
"""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from dlr_compile._codegen.elements import Elements, Indices
from dlr_compile._codegen.function import Function
from dlr_compile._codegen.scalar import Scalar
from dlr_compile._ir.compute import compute
from dlr_compile._ir.tensor import LARGEST_FOLDED, Tensor, constant, where
from dlr_compile._sizes.polynomial import Size

# A position along one axis, and its weight.
Neighbour = tuple[Scalar, Scalar]


def counting(count: Size, dtype: str = "float32") -> Tensor:
    """0, 1, 2 and so on."""
    if isinstance(count, int) and count <= LARGEST_FOLDED:
        return constant(np.arange(count), dtype)
    return compute("counting", [count], dtype, [], lambda _, index: index[0].cast(dtype))


def within(coordinates: Tensor, size: Size) -> Tensor:
    """Moved into `range(size)`. NaN becomes 0."""
    return where(coordinates > 0, coordinates, 0).apply("minimum", size - 1)


def weighted_terms(
    neighbours: Sequence[Sequence[Neighbour]], load: Callable[[list[Scalar]], Scalar]
) -> list[Scalar]:
    """The weighted value at each combination of one neighbour on each axis."""
    terms = []
    for corner in itertools.product(*neighbours):
        value = load([position for position, _ in corner])
        weight = math.prod((weight for _, weight in corner[-2::-1]), start=corner[-1][1])
        terms.append(weight.cast(value.dtype) * value)
    return terms


def interpolated(
    neighbours: Sequence[Sequence[Neighbour]], load: Callable[[list[Scalar]], Scalar]
) -> Scalar:
    first, *others = weighted_terms(neighbours, load)
    return sum(others, first)


def linear_neighbours(coordinate: Scalar, size: Size) -> list[Neighbour]:
    """For a coordinate from 0 to `size - 1`."""
    # A float32 may round `size - 1` up.
    first = coordinate.cast("int64").clamp(0, size - 1).as_natural()
    second = (first + 1).minimum(size - 1).as_natural()
    fraction = first.equals(second).choose(0.5, coordinate - first.cast(coordinate.dtype))
    return [(first, 1 - fraction), (second, fraction)]


def _replaced(index: Indices, axes: Sequence[int], positions: Sequence[Scalar]) -> list[Scalar]:
    moved = dict(zip(axes, positions, strict=True))
    return [moved.get(axis, position) for axis, position in enumerate(index)]


def _resize(
    mode: str, x: Tensor, tables: Mapping[int, Tensor], body: Callable[..., Scalar], cost: int
) -> Tensor:
    shape = [tables[axis].shape[0] if axis in tables else n for axis, n in enumerate(x.shape)]
    inputs = [x, *tables.values()]
    return compute("resize", shape, x.dtype, inputs, body, cost, mode=mode, axes=tuple(tables))


def resize_nearest(x: Tensor, positions: Mapping[int, Tensor]) -> Tensor:
    """The node's inputs are `x` and, for each of its `axes`, the int64 position of each output."""
    axes = tuple(positions)
    tables = {
        axis: table.cast("int64").apply("maximum", 0).apply("minimum", x.shape[axis] - 1)
        for axis, table in positions.items()
    }

    def body(_: Function, index: Indices, x: Elements, *tables: Elements) -> Scalar:
        sources = [table[index[axis]] for axis, table in zip(axes, tables, strict=True)]
        return x[_replaced(index, axes, sources)]

    return _resize("nearest", x, tables, body, 2)


def resize_linear(x: Tensor, coordinates: Mapping[int, Tensor]) -> Tensor:
    """As `resize_nearest`, for floats. The tables have float32 coordinates within the input."""
    axes = tuple(coordinates)
    tables = {axis: within(table, x.shape[axis]) for axis, table in coordinates.items()}

    def body(_: Function, index: Indices, x: Elements, *tables: Elements) -> Scalar:
        neighbours = [
            linear_neighbours(table[index[axis]], x.shape[axis])
            for axis, table in zip(axes, tables, strict=True)
        ]
        return interpolated(neighbours, lambda at: x[_replaced(index, axes, at)])

    return _resize("linear", x, tables, body, 4 * 2 ** len(axes))


def resample(x: Tensor, axis: int, positions: Tensor, weights: Tensor) -> Tensor:
    """Each output is a weighted sum: the tables have a row for it, and a column for each tap."""
    outputs, taps = weights.shape
    sources = positions.cast("int64").apply("maximum", 0).apply("minimum", x.shape[axis] - 1)

    def body(
        code: Function, index: Indices, x: Elements, sources: Elements, weights: Elements
    ) -> Scalar:
        def add(total: Scalar, tap: Scalar) -> Scalar:
            weight = weights[index[axis], tap].cast(x.dtype)
            value = x[_replaced(index, [axis], [sources[index[axis], tap]])]
            # An infinity or NaN reaches no further than the filter does.
            return total + weight.equals(0).choose(0, weight * value)

        return code.fold([taps], code.scalar(0, x.dtype), add)

    shape = [*x.shape[:axis], outputs, *x.shape[axis + 1 :]]
    return compute("resample", shape, x.dtype, [x, sources, weights], body, 2 * taps, axis=axis)
