"""Operators on the diagonals of matrices, and those that place elements by a rule."""

from dlr_compile._codegen.elements import Elements, Indices
from dlr_compile._codegen.function import Function
from dlr_compile._codegen.scalar import Scalar
from dlr_compile._dtypes import SIGNED
from dlr_compile._ir.compute import compute
from dlr_compile._ir.graph import InvalidError
from dlr_compile._ir.layout import axis_of, reshape
from dlr_compile._ir.positions import inserted, replaced
from dlr_compile._ir.requirements import require_at_least, require_equal
from dlr_compile._ir.symbols import read_sizes
from dlr_compile._ir.tensor import Tensor, of_sizes
from dlr_compile._lowering.kernel import Kernel
from dlr_compile._operators.call import Call, operator


def _matrices(call: Call) -> Tensor:
    if (x := call.input()).rank < 2:
        raise InvalidError(f"expected a rank of at least 2, found {x}")
    return x


@operator("Trilu")
def trilu(call: Call) -> Tensor:
    x = _matrices(call)
    is_upper = call.attribute("upper")

    def body(_: Function, at: Indices, x: Elements, k: Elements) -> Scalar:
        diagonal = at[-1] - at[-2]
        return (diagonal >= k[()] if is_upper else diagonal <= k[()]).choose(x[at], 0)

    k = reshape(call.optional(1) or of_sizes(0), [])
    return compute("trilu", x.shape, x.dtype, [x, k], body, reads_once=True)


@operator("EyeLike")
def eye_like(call: Call) -> Tensor:
    x = call.input()
    k = call.attribute("k")
    if x.rank != 2:
        raise InvalidError(f"expected a matrix, found {x}")
    dtype = call.dtype("dtype") or x.dtype
    return compute("eye", x.shape, dtype, [], lambda _, at: (at[1] - at[0]).equals(k))


@operator("OneHot")
def one_hot(call: Call) -> Tensor:
    """As ONNX says, an index out of range is no error: it sets nothing."""
    indices = call.input()
    axis = axis_of(call.attribute("axis"), indices.rank + 1)
    (depth,) = read_sizes(reshape(call.input(1), []))
    require_at_least(depth, 1, "the depth")
    values = reshape(call.input(2), [2])

    def body(_: Function, at: Indices, indices: Elements, values: Elements) -> Scalar:
        index = indices[replaced(at, axis)]
        # As a float64, no NaN or huge index can turn into a valid one.
        is_signed = index.dtype in SIGNED
        index = index.cast("int64") if is_signed else index.cast("float64").math("trunc")
        position = at[axis].cast(index.dtype)
        is_hot = index.equals(position) | index.equals(position - depth)
        return is_hot.choose(values[1], values[0])

    shape = inserted(indices.shape, axis, depth)
    return compute("one_hot", shape, values.dtype, [indices, values], body)


@operator("Det")
def determinant(call: Call) -> Tensor:
    """By Gaussian elimination, with the largest pivot of each column."""
    x = _matrices(call)
    n = require_equal(x.shape[-2], x.shape[-1], "the number of columns")

    def body(code: Kernel, at: Indices, x: Elements) -> Scalar:
        matrix = code.array([n, n], "float64")
        with code.loops([n, n]) as place:
            matrix[place] = x[(*at, *place)]
        total = code.variable(1, "float64")
        with code.loop(0, n) as step:
            is_swapped = _raise_pivot(code, matrix, step)
            pivot = matrix[step, step]
            total.set(total.get() * is_swapped.choose(-pivot, pivot))
            with code.when(~pivot.equals(0)), code.loop(step + 1, n) as row:
                factor = matrix[row, step] / pivot
                with code.loop(step + 1, n) as column:
                    matrix[row, column] -= factor * matrix[step, column]
        return total.get()

    return compute("determinant", x.shape[:-2], x.dtype, [x], body, n * n * n + 2)


def _raise_pivot(code: Function, matrix: Elements, step: Scalar) -> Scalar:
    """Whether it had to swap two rows."""
    n = matrix.shape[0]
    best = code.variable(step)
    with code.loop(step + 1, n) as row:
        is_larger = abs(matrix[row, step]) > abs(matrix[best.get(), step])
        best.set(is_larger.choose(row, best.get()))
    with code.loop(step, n) as column:
        upper = matrix[step, column]
        matrix[step, column] = matrix[best.get(), column]
        matrix[best.get(), column] = upper
    return ~best.get().equals(step)
