"""The right operand of a matrix product, cut into panels as wide as a tile."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Generic

import numpy as np
from numpy.typing import NDArray

from dlr_compile._codegen.elements import unravel
from dlr_compile._codegen.entry import Tasks
from dlr_compile._codegen.pointer import Pointer
from dlr_compile._codegen.scalar import Index, Scalar
from dlr_compile._codegen.target import Target
from dlr_compile._codegen.vector import Vector, transposed
from dlr_compile._kernels.epilogue import Floats
from dlr_compile._kernels.positions import Positions
from dlr_compile._kernels.product.floats import best_tile, narrow_tile
from dlr_compile._kernels.product.microkernel import Accumulators, Microkernel, Panel, Sums
from dlr_compile._plan.builder import PlanBuilder
from dlr_compile._plan.kernel import Kernel
from dlr_compile._plan.steps import Variant
from dlr_compile._plan.view import View
from dlr_compile._sizes.functions import ceil_divide, estimate
from dlr_compile._sizes.polynomial import Shape, Size, product


@dataclass(frozen=True)
class RightMatrices(Generic[Sums]):
    """A batch of right operands, in the layout that a microkernel reads."""

    microkernel: Microkernel[Sums]
    data: View
    columns: Size
    batch: Positions
    # The number of elements from one panel to the next, and from one term to the next.
    panel_stride: Size
    stride: Size
    is_packed: bool = True
    # The values that the sums start from, as [batch, columns].
    bias: View | None = None
    # Whether each tile requests some of the next panel.
    is_prefetched: bool = False
    # As `Panel.last_steps`, but it first takes the kernel and the panel's number in the batch.
    last_steps: Callable[[Kernel, Index, Accumulators, Sequence[Pointer]], None] | None = None
    # What those steps read, apart from constants.
    tables: tuple[View, ...] = ()

    @staticmethod
    def of_panels(
        microkernel: Microkernel[Sums], panels: NDArray[Any], columns: int
    ) -> RightMatrices[Sums]:
        """Wraps the result of `microkernel.pack`."""
        data = View.of_array(panels)
        batch = Positions.of_axes(data, 0, 1)
        _, panel_stride, stride, _ = data.strides
        return RightMatrices(microkernel, data, columns, batch, panel_stride, stride)

    @staticmethod
    def of_weights(
        target: Target, weights: Floats, rows: Size, bias: Floats | None = None, run: int = 1
    ) -> RightMatrices[Vector]:
        """Packs constant floats [batch, depth, columns], with a `bias` of [batch, columns].

        The left operand has `rows` rows, whose terms lie side by side in runs of `run`.
        """
        _, depth, columns = weights.shape
        tile = narrow_tile(target, depth, columns, run) or best_tile(target, rows, columns)
        panels = tile.pack(target, weights)
        # Weights that overflow the cache come from memory in each run.
        is_large = panels.size > target.l2_floats // 2
        right = replace(RightMatrices.of_panels(tile, panels, columns), is_prefetched=is_large)
        if bias is None or not bias.any():
            return right
        padded = np.pad(bias, [(0, 0), (0, -columns % target.lanes)])
        return replace(right, bias=View.of_array(padded))

    @staticmethod
    def of_matrices(
        plan: PlanBuilder, view: View, rows: Size, is_reused: bool = False
    ) -> RightMatrices[Vector]:
        """Plans to pack floats [..., depth, columns], unless reading them in place is as fast.

        `is_reused` says that each step of a loop multiplies by them.
        """
        *batch, depth, columns = view.shape
        tile = best_tile(plan.target, rows, columns)
        step = view.strides[-2]
        is_small = estimate(depth * step) <= plan.target.l1_floats
        has_few_readers = estimate(rows) <= 2 * tile.rows and not is_reused
        if view.strides[-1] == 1 and isinstance(columns, int) and (is_small or has_few_readers):
            matrices = Positions.of_axes(view, 0, -2)
            return RightMatrices(tile, view, columns, matrices, tile.columns, step, is_packed=False)
        # A matrix that is repeated is packed once.
        for axis in range(len(batch)):
            if view.strides[axis] == 0 and estimate(batch[axis]) > 1:
                view = view.sliced(axis, 0, 1)
        packed = _packed(plan, view, tile.columns)
        matrices = Positions.of_axes(packed.broadcast((*batch, *packed.shape[-3:])), 0, -3)
        return RightMatrices(tile, packed, columns, matrices, packed.strides[-3], tile.columns)

    def views(self) -> list[View | None]:
        return [self.data, self.bias, *self.tables]

    @property
    def variant(self) -> Variant:
        when = "when compiling" if self.data.is_constant else "in each run"
        variant = self.microkernel.variant(when)
        if self.is_packed:
            return variant
        return Variant(f"{variant.name}_unpacked", variant.tile, "none: it is read in place")

    def panel(self, kernel: Kernel, matrix: Index, index: Index, columns: int) -> Panel:
        start = kernel.read(self.data) + self.batch.offset(kernel.scalar(matrix))
        panel = Panel(start + index * self.panel_stride, self.stride, columns, self.is_packed)
        if self.last_steps:
            number = matrix * self.data.shape[1] + index
            panel = replace(panel, last_steps=partial(self.last_steps, kernel, number))
        if self.bias is None:
            return panel
        biases = kernel.read(self.bias) + matrix * self.bias.strides[0]
        first = biases + index * self.microkernel.columns
        return replace(panel, initial=lambda _: first)


def _packed(plan: PlanBuilder, view: View, width: int) -> View:
    *batch, depth, columns = view.shape
    shape = (*batch, ceil_divide(columns, width), depth, width)
    return plan.call("pack", partial(_emit_packing, view, shape, width), [view], shape)


def _emit_packing(view: View, shape: Shape, width: int, kernel: Kernel) -> Tasks:
    *batch, panels, depth, _ = shape
    matrix, panel = unravel(kernel.task, (product(batch), panels))
    destination = kernel.output + kernel.task * (depth * width)
    source = kernel.read(view) + Positions.of_axes(view, 0, -2).offset(matrix)
    packer = PanelPacker(kernel, depth, view.shape[-1], width)
    packer.from_strides(source, view.strides[-2:], panel * width, destination)
    return Tasks(product(shape[:-2]), ceil_divide(product(shape), kernel.lanes))


@dataclass(frozen=True)
class PanelPacker:
    """Packs the panel of a matrix that starts at the column `first`.

    Columns past the matrix's last hold arbitrary values.
    """

    kernel: Kernel
    depth: Size
    columns: Size
    width: int

    def from_strides(self, source: Pointer, strides: Shape, first: Scalar, panel: Pointer) -> None:
        step, column_step = strides
        if step == 1 and column_step != 1:
            self.from_columns(lambda column: source + column * column_step, first, panel)
        else:
            self.from_rows(lambda row: source + row * step, column_step, first, panel)

    def from_columns(
        self, address: Callable[[Scalar], Pointer], first: Scalar, panel: Pointer
    ) -> None:
        """For a matrix in which each column is dense, and starts at its `address`."""
        kernel = self.kernel
        lanes = kernel.lanes
        last = kernel.scalar(self.columns - 1)
        with kernel.loop(0, self.width, lanes) as group:
            starts = [address(last.minimum(first + group + lane)) for lane in range(lanes)]
            for row, count in kernel.fixed_chunks(self.depth, lanes):
                block = transposed([(start + row).load(count) for start in starts])
                for offset, vector in enumerate(block[:count]):
                    (panel + (row + offset) * self.width + group).store(vector)

    def from_rows(
        self, address: Callable[[Scalar], Pointer], step: Size, first: Scalar, panel: Pointer
    ) -> None:
        """For a matrix in which each row starts at its `address`, with columns `step` apart."""
        kernel = self.kernel
        last = kernel.scalar(self.columns - 1)
        is_whole = first + self.width <= self.columns
        for condition in (is_whole, ~is_whole):
            with kernel.when(condition), kernel.loop(0, self.depth) as row:
                source = address(row)
                for column in range(0, self.width, kernel.lanes):
                    start = (
                        first + column if condition is is_whole else last.minimum(first + column)
                    )
                    valid = kernel.lanes if condition is is_whole else self.columns - start
                    vector = (source + start * step).load(valid, step)
                    (panel + row * self.width + column).store(vector)
