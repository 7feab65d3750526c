"""Attention for many queries, by the blocked product: a few rows of scores at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from math import lcm

from dlr_compile._codegen.elements import Indices, unravel
from dlr_compile._codegen.entry import Tasks
from dlr_compile._codegen.pointer import Pointer
from dlr_compile._codegen.scalar import Index, Scalar
from dlr_compile._codegen.target import LINE_FLOATS
from dlr_compile._codegen.vector import Vector
from dlr_compile._kernels.attention.operands import Operands, Pieces, matrix_start
from dlr_compile._kernels.formula import RESULT, Term
from dlr_compile._kernels.positions import Positions
from dlr_compile._kernels.product.blocks import row_tiles
from dlr_compile._kernels.product.floats import OuterProduct, best_tile
from dlr_compile._kernels.product.microkernel import Panel
from dlr_compile._kernels.product.right import PanelPacker
from dlr_compile._kernels.product.tile import multiply_tile
from dlr_compile._kernels.row_passes import CHAINS, Row
from dlr_compile._kernels.softmax import HIDDEN_BELOW, mask_in, softmax_in
from dlr_compile._plan.builder import PlanBuilder
from dlr_compile._plan.kernel import Kernel
from dlr_compile._plan.steps import Variant
from dlr_compile._plan.view import View
from dlr_compile._sizes.functions import ceil_divide, estimate
from dlr_compile._sizes.polynomial import Size

# The fewest queries in a block. It is rounded up to whole tiles of both products.
FEWEST_IN_BLOCK = 24


def attend_by_blocks(plan: PlanBuilder, operands: Operands, is_wanted: Size = 1) -> View:
    """Plans the result, in its stored shape. It stays unwritten in runs where `is_wanted` is 0."""
    widths = (operands.keys.positions, operands.values.channels)
    tiles = [best_tile(plan.target, operands.rows, columns) for columns in widths]
    scores, mixing = (it.variant("by each thread") for it in tiles)
    variant = scores + mixing + Variant("masked") if mask_in(operands.formula) else scores + mixing
    emit = partial(_emit, operands, tiles, is_wanted)
    return plan.call("attention", emit, operands.views(), operands.stored_shape, variant=variant)


def _emit(operands: Operands, tiles: list[OuterProduct], is_wanted: Size, kernel: Kernel) -> Tasks:
    keys = _PackedMatrix(kernel, operands.keys, tiles[0], is_transposed=True)
    values = _PackedMatrix(kernel, operands.values, tiles[1], is_transposed=False)
    tasks = _Attention(kernel, operands, keys, values).emit()
    return Tasks(tasks.count * is_wanted, tasks.work)


class _PackedMatrix:
    """A thread's copy of one matrix of a batch, in panels."""

    def __init__(
        self, kernel: Kernel, pieces: Pieces, tile: OuterProduct, is_transposed: bool
    ) -> None:
        self._kernel = kernel
        self._pieces = pieces
        self._is_transposed = is_transposed
        sizes = (pieces.positions, pieces.channels)
        self.depth, self.columns = reversed(sizes) if is_transposed else sizes
        self.tile = tile
        self.padded_columns = ceil_divide(self.columns, tile.columns) * tile.columns
        self._start = kernel.scratch(self.padded_columns * self.depth)

    def fill(self, matrix: Scalar) -> None:
        kernel = self._kernel
        view, *others = self._pieces.views
        width = self.tile.columns
        packer = PanelPacker(kernel, self.depth, self.columns, width)
        with kernel.loop(0, self.padded_columns, width) as first:
            destination = self._start + first * self.depth
            if not others:
                strides = view.strides[:-3:-1] if self._is_transposed else view.strides[-2:]
                packer.from_strides(matrix_start(kernel, view, matrix), strides, first, destination)
            elif self._is_transposed:
                packer.from_columns(self._pieces.addresses(kernel, matrix), first, destination)
            else:
                packer.from_rows(self._pieces.addresses(kernel, matrix), 1, first, destination)

    def panels(self, stop: Scalar | None) -> Iterator[tuple[Scalar, Panel]]:
        """Loops over the panels, each with its first column. Open columns fill the last one.

        With `stop`, the loop ends at the panel that starts there or later.
        """
        width = self.tile.columns
        if isinstance(self.columns, int) and stop is None:
            for first, count in self._kernel.fixed_chunks(self.columns, width):
                yield first, Panel(self._start + first * self.depth, width, count)
        else:
            with self._kernel.loop(
                0, self.padded_columns if stop is None else stop, width
            ) as first:
                yield first, Panel(self._start + first * self.depth, width, width)


class _Attention:
    """A task is one block of queries. A thread packs the keys and values when it changes matrix."""

    def __init__(
        self, kernel: Kernel, operands: Operands, keys: _PackedMatrix, values: _PackedMatrix
    ) -> None:
        self._kernel = kernel
        self._operands = operands
        self._formula = operands.formula
        self._rows = operands.rows
        self._keys = keys
        self._values = values
        fitting = kernel.target.l1_floats // 2 // max(1, estimate(self._keys.columns))
        wanted = FEWEST_IN_BLOCK * (2 if fitting >= 2 * FEWEST_IN_BLOCK else 1)
        self._block = wanted + -wanted % lcm(keys.tile.rows, values.tile.rows)
        # The extra line keeps the rows out of each other's sets in the cache.
        self._pitch = self._keys.padded_columns + LINE_FLOATS
        self._scores = kernel.scratch(self._block * self._pitch)
        self._factors = kernel.scratch(self._block)
        self._softmax = softmax_in(self._formula)
        # If there is a mask, the number of leading keys that the block's queries may see.
        self._visible: Scalar | None = None

    def emit(self) -> Tasks:
        kernel = self._kernel
        matrices = self._operands.matrices
        blocks = ceil_divide(self._rows, self._block)
        matrix, block = unravel(kernel.task, (matrices, blocks))
        with kernel.when(block.equals(0) | ~(kernel.previous_task() + 1).equals(kernel.task)):
            self._keys.fill(matrix)
            self._values.fill(matrix)
        if mask := mask_in(self._formula):
            # Under a causal mask later blocks take longer. Taking both ends in turn evens that out.
            block = (block % 2).equals(0).choose(block // 2, blocks - 1 - block // 2).as_natural()
        top = block * self._block
        bottom = (top + self._block).minimum(self._rows)
        starts = {view: matrix_start(kernel, view, matrix) for view in self._formula.views()}
        if mask:
            self._visible = self._visible_keys(mask, starts, top, bottom)
        self._multiply_by_keys(matrix, top)
        with kernel.loop(top, bottom) as row:
            self._apply_formula(starts, row, row - top)
        self._multiply_by_values(self._operands.result_addresses(kernel, matrix), top)
        depth = self._keys.depth + self._values.columns + self._formula.cost()
        work = ceil_divide(matrices * self._rows * self._keys.columns * depth, kernel.lanes)
        return Tasks(matrices * blocks, work)

    def _visible_keys(
        self, mask: Term, starts: dict[View, Pointer], top: Scalar, bottom: Scalar
    ) -> Scalar:
        """The number of keys after which the mask hides all from these queries, in whole steps.

        A query that sees no key at all weighs every one, so it needs them all.
        """
        kernel = self._kernel
        lanes = kernel.lanes
        total = kernel.scalar(self._keys.columns).as_natural()
        most = kernel.variable(0)
        with kernel.loop(top, bottom) as query:
            stop = kernel.variable(total)

            def is_last_vector_hidden() -> Scalar:
                def load(view: View) -> Vector:
                    row_step, step = view.strides[-2:]
                    start = starts[view] + (query * row_step + (stop.get() - lanes) * step)
                    return start.load(lanes, step)

                return ~mask.evaluate(kernel, load, {}).compare("uge", HIDDEN_BELOW).any()

            with kernel.while_true(
                lambda: kernel.only_if(stop.get() >= lanes, is_last_vector_hidden, False)
            ):
                stop.set(stop.get() - lanes)
            most.set(most.get().maximum((stop.get() < lanes).choose(total, stop.get())))
        step = CHAINS * lanes
        return ((most.get().as_natural() + (step - 1)) // step * step).minimum(total).as_natural()

    def _multiply(
        self,
        top: Scalar,
        left: Callable[[Scalar], Pointer],
        depth: Positions,
        right: _PackedMatrix,
        store: Callable[[Scalar, Scalar, int, Vector], None],
    ) -> None:
        """Multiplies the block's rows. `store` takes a row, a column, the lanes and the sums."""
        kernel = self._kernel
        height = right.tile.rows
        stop = ((top + self._block).minimum(self._rows) + (height - 1)) // height
        for first, panel in right.panels(self._visible if right is self._keys else None):
            for _, rows in row_tiles(kernel, self._rows, height, top // height, stop):
                starts = [left(row) for row in rows]
                tile = multiply_tile(kernel, right.tile, starts, depth, panel)
                for row, column, lanes, sums in tile.results():
                    store(rows[row], first + column, lanes, sums)

    def _multiply_by_keys(self, matrix: Scalar, top: Scalar) -> None:
        queries = self._operands.queries
        start = matrix_start(self._kernel, queries, matrix)

        def store(row: Scalar, column: Scalar, _: int, sums: Vector) -> None:
            (self._scores + (row - top) * self._pitch + column).store(sums)

        depth = Positions.of(queries.shape[-1:], queries.strides[-1:])
        self._multiply(top, lambda row: start + row * queries.strides[-2], depth, self._keys, store)

    def _apply_formula(self, starts: dict[View, Pointer], query: Scalar, place: Scalar) -> None:
        """Applies the formula to a row of scores. A softmax leaves its division for later."""

        def start_of(view: View, _: Indices) -> Pointer:
            return starts[view] + query * view.strides[-2]

        scores = self._scores + place * self._pitch
        columns = self._keys.columns
        row = Row(self._kernel, (), columns, start_of, lambda _: scores, RESULT, self._visible)
        row.reduce(self._formula)
        if self._softmax is None or row.buffered is not self._softmax.arguments[0]:
            self._softmax = None
            row.write(self._formula)
            return
        ((_, factors),) = row.totals(self._softmax.arguments[1])
        factor = factors.lane(0)
        (self._factors + place).set(factor)
        if self._softmax is not self._formula:
            with self._kernel.when(factor.is_nan()):
                row.write(self._formula)
                (self._factors + place).set(1)

    def _multiply_by_values(self, result: Callable[[Scalar], Pointer], top: Scalar) -> None:
        """Stores the block's results, and does the division that a softmax left for later."""

        def store(row: Scalar, column: Scalar, lanes: int, sums: Vector) -> None:
            if self._softmax:
                sums = sums * (self._factors + (row - top)).broadcast()
            (result(row) + column).store(sums, lanes)

        def weights(row: Scalar) -> Pointer:
            return self._scores + (row - top) * self._pitch

        count: Index = self._keys.columns if self._visible is None else self._visible
        self._multiply(top, weights, Positions.adjacent(count), self._values, store)
