"""Packs a right operand of bytes in each run, as the keys and values of quantised attention."""

from dataclasses import dataclass
from functools import partial

from dlr_compile._codegen.elements import unravel
from dlr_compile._codegen.entry import Tasks
from dlr_compile._codegen.scalar import Scalar
from dlr_compile._kernels.integer import dots
from dlr_compile._kernels.integer.dots import Dot
from dlr_compile._kernels.integer.weights import exact_for_bytes
from dlr_compile._kernels.positions import Positions
from dlr_compile._plan.buffer import Buffer
from dlr_compile._plan.builder import PlanBuilder
from dlr_compile._plan.kernel import Kernel
from dlr_compile._plan.view import View
from dlr_compile._sizes.functions import ceil_divide, estimate
from dlr_compile._sizes.polynomial import product


@dataclass(frozen=True)
class ComputedWeights:
    dot: Dot
    # int8 [matrices, panels, padded depth, columns of a panel], in the order of `Dot.pack`.
    panels: View
    # Both are int32 [matrices, panels, columns of a panel].
    column_sums: View
    zero_points: View

    @staticmethod
    def of(plan: PlanBuilder, matrices: View, zero_point: View) -> "ComputedWeights":
        """Plans to pack bytes [..., depth, columns] of a fixed depth, which have one zero point."""
        *batch, depth, columns = matrices.shape
        dot = exact_for_bytes(plan.target) or dots.for_int16(plan.target)
        dot = dot.narrowed_to(columns) if isinstance(columns, int) else dot
        grid = (product(batch), ceil_divide(columns, dot.columns))
        padded_depth = int(depth) + -int(depth) % dot.depth
        outputs = [
            Buffer("int8", (*grid, padded_depth, dot.columns)),
            *(Buffer("int32", (*grid, dot.columns)) for _ in range(2)),
        ]
        emit = partial(_emit, dot, matrices, zero_point, padded_depth)
        reads = [matrices, zero_point]
        packed = plan.call_into("integer_pack", emit, reads, outputs, is_auto_vectorised=True)
        return ComputedWeights(dot, *packed)


def _emit(dot: Dot, matrices: View, zero_point: View, padded_depth: int, kernel: Kernel) -> Tasks:
    """A task packs one panel. What lies past the last column is arbitrary, and so is its sum."""
    *batch, depth, columns = matrices.shape
    row_step, column_step = matrices.strides[-2:]
    width, terms = dot.columns, dot.terms
    grid = (product(batch), ceil_divide(columns, width))
    matrix, panel = unravel(kernel.task, grid)
    first = panel * width
    source = kernel.read(matrices) + Positions.of_axes(matrices, 0, -2).offset(matrix)
    count = (columns - first).minimum(width)
    word = f"uint{8 * terms}"
    words = (kernel.output + kernel.task * (padded_depth * width)).cast(word)
    sums, zero_points = (it + kernel.task * width for it in kernel.outputs[1:])
    shift = 128 if matrices.dtype == "uint8" else 0

    def pack(step: Scalar, column: Scalar, valid_terms: int) -> None:
        bits, total = kernel.scalar(0, word), (sums + column).get()
        for term in range(valid_terms):
            at = (step * terms + term) * row_step + (first + column) * column_step
            signed = (source + at).get().cast("int8") - shift
            bits |= signed.cast("uint8").cast(word) << 8 * term
            total += signed.cast("int32")
        (words + (step * width + column)).set(bits)
        (sums + column).set(total)

    with kernel.loop(0, width) as column:
        (sums + column).set(0)
        (zero_points + column).set(kernel.read(zero_point).get().cast("int32") - shift)
    # The left operand is padded with zeros, so the steps after these may hold anything.
    whole, rest = divmod(int(depth), terms)
    if abs(estimate(column_step)) > abs(estimate(row_step)):
        with kernel.loop(0, count) as column, kernel.loop(0, whole) as step:
            pack(step, column, terms)
    else:
        with kernel.loop(0, whole) as step, kernel.loop(0, count) as column:
            pack(step, column, terms)
    if rest:
        with kernel.loop(0, count) as column:
            pack(kernel.scalar(whole), column, rest)
    return Tasks(product(grid), ceil_divide(product(matrices.shape), kernel.lanes))
