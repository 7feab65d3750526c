"""Operators that choose elements by their values."""

from dlr_compile._codegen.elements import Elements, Indices
from dlr_compile._codegen.function import Function
from dlr_compile._codegen.scalar import Scalar
from dlr_compile._codegen.sorting import is_less, make_heap, sift_down, sort_heap
from dlr_compile._ir.compute import script
from dlr_compile._ir.graph import InvalidError
from dlr_compile._ir.layout import axis_of, move_axis, reshape, squeeze, take_range
from dlr_compile._ir.positions import inserted, nonzero, replaced
from dlr_compile._ir.requirements import require
from dlr_compile._ir.symbols import read_count
from dlr_compile._ir.tensor import Tensor
from dlr_compile._lowering.kernel import Kernel
from dlr_compile._operators.call import Call, operator
from dlr_compile._operators.gather import gather
from dlr_compile._sizes import functions as sizes
from dlr_compile._sizes.polynomial import product

# About how many cheap operations it takes to put one entry in its place.
_SORTING_COST = 64


@operator("TopK")
def top_k(call: Call) -> list[Tensor]:
    """Of equal values, the one with the lower index comes first."""
    x = call.input()
    axis = axis_of(call.attribute("axis"), x.rank)
    length = x.shape[axis]
    largest = call.attribute("largest", 1)
    # A sorted result serves where any order would.
    call.ignore("sorted")
    counts = call.sizes("k", 1) or []
    if len(counts) != 1:
        raise InvalidError(f"expected one number for k, found {len(counts)}")
    k = counts[0]
    fits = sizes.minimum(sizes.at_least(k, 0), sizes.at_least(length, k))
    require(fits, "expected k from 0 to {}, found {}", length, k)
    k = sizes.maximum(k, 0)

    def beats(a: Scalar, b: Scalar) -> Scalar:
        return is_less(b, a) if largest else is_less(a, b)

    def body(code: Kernel, row: Indices, x: Elements, values: Elements, found: Elements) -> None:
        def value(position: Scalar) -> Scalar:
            return x[inserted(row, axis, position)]

        def precedes(a: Scalar, b: Scalar) -> Scalar:
            return beats(value(a), value(b)) | (~beats(value(b), value(a)) & (a < b))

        best = code.array([k], "int64")
        with code.when(code.scalar(k) > 0):
            make_heap(code, best, precedes)
            worst = code.variable(value(best[0]))
            with code.loop(k, length) as position, code.when(beats(value(position), worst.get())):
                best[0] = position
                sift_down(code, best, 0, k, precedes)
                worst.set(value(best[0]))
            sort_heap(code, best, precedes)
        with code.loop(0, k) as place:
            values[inserted(row, axis, place)] = value(best[place])
            found[inserted(row, axis, place)] = best[place]

    shape = replaced(x.shape, axis, k)
    outputs = [(shape, x.dtype), (shape, "int64")]
    return script("top_k", replaced(x.shape, axis), [x], outputs, body, length + k * _SORTING_COST)


@operator("NonZero")
def non_zero(call: Call) -> Tensor:
    x = call.input()
    # onnxruntime takes a scalar for a vector.
    return nonzero(reshape(x, x.shape or [1]))


def _along_axis(call: Call) -> tuple[Tensor, int]:
    """Without an axis, the input is flattened."""
    x = call.input()
    axis = call.attribute("axis")
    return (reshape(x, [x.size]), 0) if axis is None else (x, axis_of(axis, x.rank))


@operator("Compress")
def compress(call: Call) -> Tensor:
    x, axis = _along_axis(call)
    condition = reshape(call.input(1), [call.input(1).size])
    condition = take_range(condition, 0, 0, sizes.minimum(condition.size, x.shape[axis]))
    return gather(x, squeeze(nonzero(condition), 0), axis)


@operator("Unique")
def unique(call: Call) -> list[Tensor]:
    x, axis = _along_axis(call)
    length = x.shape[axis]
    rows = reshape(move_axis(x, axis, 0), [length, product(replaced(x.shape, axis))])
    is_sorted = call.attribute("sorted")

    def body(code: Kernel, _: Indices, rows: Elements, *outputs: Elements) -> None:
        firsts, groups, counts, total = outputs
        order, leaders = _sorted_with_leaders(code, rows)
        found = code.variable(0)
        with code.loop(0, length) as step:
            row = order[step] if is_sorted else step
            with code.when(leaders[row].equals(row)):
                firsts[found.get()] = row
                counts[found.get()] = 0
                groups[row] = found.get()
                found.set(found.get() + 1)
            group = groups[leaders[row]]
            groups[row] = group
            counts[group] = counts[group] + 1
        total[()] = found.get()

    vector = ([length], "int64")
    outputs = [vector, vector, vector, ([], "int64")]
    firsts, groups, counts, total = script("unique", [], [rows], outputs, body)
    count = read_count(total, length)
    firsts = take_range(firsts, 0, 0, count)
    return [gather(x, firsts, axis), firsts, groups, take_range(counts, 0, 0, count)]


def _sorted_with_leaders(code: Kernel, rows: Elements) -> tuple[Elements, Elements]:
    """The rows' numbers in sorted order, and for each row the first that is equal to it."""

    def precedes(a: Scalar, b: Scalar) -> Scalar:
        sign = _compare_rows(code, rows, a, b)
        return sign.equals(0).choose(a < b, sign < 0)

    order = code.array(rows.shape[:1], "int64")
    leaders = code.array(rows.shape[:1], "int64")
    make_heap(code, order, precedes)
    sort_heap(code, order, precedes)
    leader = code.variable(0)
    with code.loop(0, rows.shape[0]) as step:
        row = order[step]
        with code.when(step.equals(0) | ~_compare_rows(code, rows, leader.get(), row).equals(0)):
            leader.set(row)
        leaders[row] = leader.get()
    return order, leaders


def _compare_rows(code: Function, rows: Elements, a: Scalar, b: Scalar) -> Scalar:
    """-1, 0 or 1, by the first column in which they differ."""
    sign = code.variable(0)
    column = code.variable(0)
    with code.while_true(lambda: sign.get().equals(0) & (column.get() < rows.shape[1])):
        first = rows[a, column.get()]
        second = rows[b, column.get()]
        sign.set(is_less(first, second).choose(-1, is_less(second, first).cast("int64")))
        column.set(column.get() + 1)
    return sign.get()
