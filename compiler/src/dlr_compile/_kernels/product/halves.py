"""The format of the blocked product that multiplies, and sums short runs, in float16.

Each row and the weights are first scaled by a power of two, so that no sum can overflow and small
inputs keep their digits. The sums of the runs are added up in float32.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dlr_compile._codegen.halves import Halves, bits_as_halves
from dlr_compile._codegen.integers import Integers
from dlr_compile._codegen.pointer import Pointer
from dlr_compile._codegen.scalar import Index, Scalar
from dlr_compile._codegen.vector import Vector
from dlr_compile._codegen.vector_math import MANTISSA_BITS, across_lanes
from dlr_compile._kernels.epilogue import Epilogue, Floats
from dlr_compile._kernels.positions import Positions
from dlr_compile._kernels.product.blocks import ProductBlock
from dlr_compile._kernels.product.driver import multiply
from dlr_compile._kernels.product.floats import FloatSums
from dlr_compile._kernels.product.left import LeftMatrices, RowReader
from dlr_compile._kernels.product.microkernel import Accumulators, Panel, pack_panels
from dlr_compile._kernels.product.right import RightMatrices
from dlr_compile._kernels.product.tile import Tile
from dlr_compile._plan.builder import PlanBuilder
from dlr_compile._plan.kernel import Kernel
from dlr_compile._plan.view import View
from dlr_compile._sizes.polynomial import Size

# The most terms that are summed in float16. More would save conversions, and lose digits.
RUN = 64
# The weights are scaled to below 2 to this power, and a row to below 4, so a run stays under 2^15.
_WEIGHT_EXPONENT = 7
_ROWS = 5
# The bounds on the magnitude that a row's scale is taken from, which keep that a normal float.
_MAGNITUDES = (2.0**-100, 2.0**125)
_EXPONENT_BITS = 0xFF << MANTISSA_BITS


def half_product(
    plan: PlanBuilder, name: str, left: LeftMatrices, weights: Floats, epilogue: Epilogue
) -> View:
    """Plans the product of one matrix of floats with float16 weights of [depth, columns]."""
    lanes = 2 * plan.target.lanes
    weights, bias, epilogue = epilogue.folded_into(weights)
    depth, columns = weights.shape
    exponent = _WEIGHT_EXPONENT - int(np.frexp(np.abs(weights).max())[1])
    scaled = np.ldexp(weights.astype("float32"), exponent).astype("float16")
    widths = (vectors * lanes for vectors in (4, 3, 2))
    tile = _HalfProduct(_ROWS, min(widths, key=lambda width: -columns % width))
    panels = pack_panels(np.pad(scaled, [(0, -depth % lanes), (0, 0)])[None], tile.columns)
    rows = _HalfRows(**vars(left), padded_depth=panels.shape[2], lanes=lanes, exponent=exponent)
    right = RightMatrices.of_panels(tile, panels, columns)
    is_large = panels.nbytes > plan.target.l2_bytes // 2
    right = replace(right, last_steps=rows.unscale, is_prefetched=is_large)
    return multiply(plan, name, rows, right, epilogue.with_bias(bias) if bias.any() else epilogue)


@dataclass(frozen=True)
class _HalfProduct(FloatSums):
    @property
    def name(self) -> str:
        return f"{super().name}_half"

    @property
    def depth(self) -> int:
        return RUN

    def products_in_instruction(self, lanes: int) -> int:
        return 2 * lanes

    def step(
        self,
        kernel: Kernel,
        sums: Accumulators,
        rows: Sequence[Pointer],
        stride: Size,
        panel: Panel,
        count: int,
    ) -> None:
        lanes = 2 * kernel.lanes
        columns = range(0, panel.columns, lanes)
        runs = [[Halves(kernel, "zeroinitializer").variable() for _ in columns] for _ in rows]
        with kernel.loop(0, count, lanes) as first:
            lefts = [Halves.load(row + first) for row in rows]
            for term in range(lanes):
                line = panel.start + (first + term) * panel.stride
                rights = [Halves.load(line + column) for column in columns]
                for left, slots in zip(lefts, runs, strict=True):
                    for right, slot in zip(rights, slots, strict=True):
                        right.times_plus(left.repeated(term), Halves.load(slot)).store(slot)
        for totals, slots in zip(sums, runs, strict=True):
            parts = (part for slot in slots for part in Halves.load(slot).widened())
            for total, part in zip(totals, parts, strict=False):
                total.store(total.load() + part)


@dataclass(frozen=True, kw_only=True)
class _HalfRows(LeftMatrices):
    """Rows that each task packs as float16. After each lies the float that undoes its scale."""

    # The number of terms in a packed row, whose last few may be zeros, and in a register.
    padded_depth: int
    lanes: int
    # The power of two that the weights were multiplied by.
    exponent: int

    @property
    def row_bytes(self) -> int:
        return 2 * (self.padded_depth + self.lanes)

    def reader(self, kernel: Kernel, block: ProductBlock) -> RowReader:
        pitch = self.row_bytes // 2
        packed = kernel.scratch(block.blocking.most_rows * pitch, "float16")
        for place, row in block.rows_to_pack():
            source = self.matrix_start(kernel, block.matrix) + self.rows.offset(row)
            self._pack_row(kernel, source, packed + place * pitch)

        def add(tile: Tile[Any], rows: list[Scalar]) -> None:
            starts = [packed + (row - block.first_row) * pitch for row in rows]
            tile.add(starts, Positions.adjacent(self.padded_depth))

        return add

    def _pack_row(self, kernel: Kernel, source: Pointer, packed: Pointer) -> None:
        low, high = _MAGNITUDES
        largest = kernel.vector_variable(kernel.splat(low))
        for _, _, terms in self._vectors(kernel, source):
            largest.store(largest.load().intrinsic("maxnum", terms.intrinsic("fabs")))
        magnitude = across_lanes(largest.load(), Vector.raised_to).lowered_to(high)
        power = magnitude.on_bits("and", _EXPONENT_BITS) * 2.0
        scale = kernel.splat(1.0) / power
        zeros = Integers.repeat(kernel, kernel.scalar(0, "uint16"), self.lanes)
        zeros.store(packed + (self.padded_depth - self.lanes))
        for position, count, terms in self._vectors(kernel, source):
            bits_as_halves(terms * scale).picked(range(count)).store(packed + position)
        self._scale_slot(packed).set(power.lane(0))

    def _vectors(self, kernel: Kernel, row: Pointer) -> Iterator[tuple[Scalar, int, Vector]]:
        """Loops over a row's terms: a position, a count, and so many terms followed by zeros."""
        depth = self.depth
        stride = depth.strides[-1]
        with depth.runs(kernel) as (offset, first):
            for start, count in kernel.fixed_chunks(depth.extents[-1], kernel.lanes):
                terms = (row + (offset + start * stride)).load(count, stride)
                yield first + start, count, terms.filled_from(count, 0.0)

    def _scale_slot(self, packed_row: Pointer) -> Pointer:
        return (packed_row + self.padded_depth).cast("float32")

    def unscale(
        self, kernel: Kernel, _panel: Index, sums: Accumulators, rows: Sequence[Pointer]
    ) -> None:
        """Undoes both scales, after the last term. Their product might not be a float."""
        for slots, row in zip(sums, rows, strict=True):
            power = self._scale_slot(row).broadcast()
            for slot in slots:
                slot.store(slot.load() * kernel.immediate_vector(2.0**-self.exponent) * power)
