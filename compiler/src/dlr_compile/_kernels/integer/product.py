"""The format of the blocked product for bytes: its packing, and the corrections of its sums."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dlr_compile._codegen.integers import Integers
from dlr_compile._codegen.pointer import Pointer
from dlr_compile._codegen.scalar import Index, Scalar
from dlr_compile._kernels.epilogue import Epilogue
from dlr_compile._kernels.integer.computed import ComputedWeights
from dlr_compile._kernels.integer.dots import Dot
from dlr_compile._kernels.integer.left import QuantisedRows
from dlr_compile._kernels.integer.weights import OverflowSteps, PackedWeights, QuantisedWeights
from dlr_compile._kernels.positions import Positions
from dlr_compile._kernels.product.driver import multiply
from dlr_compile._kernels.product.microkernel import Accumulators
from dlr_compile._kernels.product.right import RightMatrices
from dlr_compile._plan.builder import PlanBuilder
from dlr_compile._plan.kernel import Kernel
from dlr_compile._plan.view import View
from dlr_compile._sizes.polynomial import Size


def integer_product(
    plan: PlanBuilder, name: str, left: QuantisedRows, weights: QuantisedWeights, epilogue: Epilogue
) -> View:
    """Plans the product of each group. The result is one matrix, with the groups side by side."""
    packed = PackedWeights.fastest(plan.target, weights.values)
    dot = packed.dot
    has_sums = weights.zero_points is not None
    left = replace(left, dtype=dot.dtype, padded_depth=packed.depth, has_sums=has_sums)

    def by_panel(array: NDArray[Any]) -> View:
        return View.of_array(np.pad(array, [(0, 0), (0, -weights.columns % dot.columns)]))

    zero_points = None if weights.zero_points is None else by_panel(weights.zero_points)
    corrections = _Corrections(dot, left, packed.overflow, zero_points)
    # The zero point of the left operand adds its product with a column's sum to each result.
    column_sums = weights.values.sum(axis=1, dtype="int32")
    if left.known_packed_zero is None:
        corrections = replace(corrections, column_sums=by_panel(column_sums))
    elif left.dtype != "int16":
        epilogue = epilogue.with_bias(np.int32(-left.known_packed_zero) * column_sums.ravel())
    right = RightMatrices.of_panels(dot, packed.panels, weights.columns)
    if epilogue.bias:
        groups = len(column_sums)
        bias = epilogue.bias.array()[: column_sums.size].reshape(groups, -1)
        right, epilogue = replace(right, bias=by_panel(bias)), replace(epilogue, bias=None)
    is_large = packed.panels.nbytes > plan.target.l2_bytes // 8
    right = replace(right, last_steps=corrections.apply, is_prefetched=is_large)
    return multiply(plan, name, left, right, epilogue)


def product_of_computed(
    plan: PlanBuilder,
    left: QuantisedRows,
    weights: ComputedWeights,
    columns: Size,
    epilogue: Epilogue,
) -> View:
    """Plans a batch of products, whose results are stacked as one matrix."""
    dot, panels = weights.dot, weights.panels
    left = replace(left, dtype=dot.dtype, padded_depth=int(panels.shape[2]), has_sums=True)
    corrections = _Corrections(dot, left, None, weights.zero_points, weights.column_sums)
    right = RightMatrices(
        dot,
        panels,
        columns,
        Positions.of_axes(panels, 0, 1),
        panel_stride=panels.strides[1],
        stride=panels.strides[2],
        last_steps=corrections.apply,
        tables=(weights.zero_points, weights.column_sums),
    )
    return multiply(plan, "integer_matmul", left, right, epilogue)


@dataclass(frozen=True)
class _Corrections:
    """The steps that make a tile's sums exact, after the last term. The tables are by column."""

    dot: Dot
    left: QuantisedRows
    overflow: OverflowSteps | None
    # The weights' zero points, each of which is subtracted times a row's sum.
    zero_points: View | None
    # The weights' sums, which are subtracted times a left zero point that only a run knows.
    column_sums: View | None = None

    def apply(
        self, kernel: Kernel, panel: Index, sums: Accumulators, rows: Sequence[Pointer]
    ) -> None:
        if self.overflow:
            self.overflow.add_to(kernel, self.dot, sums, rows, panel)
        if self.zero_points:
            row_sums = [self.left.sum_slot(row).get() for row in rows]
            self._subtract(kernel, self.zero_points, panel, sums, row_sums)
        if self.column_sums:
            zero = self.left.packed_zero(kernel).cast("int32")
            self._subtract(kernel, self.column_sums, panel, sums, [zero] * len(rows))

    def _subtract(
        self, kernel: Kernel, table: View, panel: Index, sums: Accumulators, factors: list[Scalar]
    ) -> None:
        """Subtracts the product of each row's factor with each column's entry in the table."""
        lanes = self.dot.lanes
        start = kernel.read(table) + panel * self.dot.columns
        for vector in range(self.dot.vectors):
            entries = Integers.load(kernel, start + vector * lanes, lanes)
            for slots, factor in zip(sums, factors, strict=True):
                slot = slots[vector]
                (Integers.load(kernel, slot, lanes) - entries * factor).store(slot)
