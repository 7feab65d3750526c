"""Plans a batch of products, and writes a task's loops over its panels and its tiles."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import Any

from dlr_compile._codegen.entry import Tasks
from dlr_compile._codegen.pointer import Pointer
from dlr_compile._codegen.scalar import Scalar
from dlr_compile._codegen.target import Target
from dlr_compile._dtypes import item_bytes
from dlr_compile._kernels.epilogue import Epilogue, RowPart
from dlr_compile._kernels.product.blocks import Blocking, ProductBlock
from dlr_compile._kernels.product.left import LeftMatrices
from dlr_compile._kernels.product.microkernel import Panel
from dlr_compile._kernels.product.right import RightMatrices
from dlr_compile._kernels.product.tile import Prefetch, Tile
from dlr_compile._plan.builder import PlanBuilder
from dlr_compile._plan.kernel import Kernel
from dlr_compile._plan.view import View
from dlr_compile._sizes.functions import ceil_divide, estimate

# The most tiles in a block, where the right operand does not fit the L1 cache.
MOST_TILES_IN_BLOCK = 32
# The most operations of an epilogue that int32 sums get while they are in the registers.
LONGEST_IN_REGISTERS = 6
# The fewest columns in a strip whose sums are staged, if the product has as many.
FEWEST_STAGED_COLUMNS = 32
# If the number of rows is open, so many tiles are taken to share the prefetching of a panel.
LIKELY_SHARERS = 2


def multiply(
    plan: PlanBuilder, name: str, left: LeftMatrices, right: RightMatrices[Any], epilogue: Epilogue
) -> View:
    """Plans a batch of products, whose results make one matrix."""
    blocking = _blocking(plan.target, left, right, epilogue)
    emit = partial(_emit_product, left, right, epilogue, blocking)
    reads = [*left.views(), *right.views(), *epilogue.views()]
    shape = left.result_shape(right.columns)
    return plan.call(name, emit, reads, shape, epilogue.dtype, variant=right.variant)


def _is_staged(right: RightMatrices[Any], epilogue: Epilogue) -> bool:
    """Whether the sums wait in scratch, so that a long epilogue is written once, in a loop."""
    is_short = epilogue.formula is None or epilogue.formula.cost() <= LONGEST_IN_REGISTERS
    return right.microkernel.can_be_staged and not (is_short and isinstance(right.columns, int))


def _blocking(
    target: Target, left: LeftMatrices, right: RightMatrices[Any], epilogue: Epilogue
) -> Blocking:
    """Gives a block as many tiles of rows as stay cached from one strip to the next."""
    tile = right.microkernel
    columns = estimate(right.columns)
    width = tile.columns
    result_bytes = columns * item_bytes(epilogue.dtype)
    if _is_staged(right, epilogue):
        width *= ceil_divide(min(FEWEST_STAGED_COLUMNS, columns), tile.columns)
        result_bytes += width * item_bytes("int32")
    right_bytes = max(1, estimate(left.depth.count)) * columns * item_bytes(right.data.dtype)
    if right_bytes <= target.l1_bytes // 2:
        tiles = target.l1_bytes // 2 // (left.row_bytes + result_bytes) // tile.rows
    else:
        tiles = min(target.l2_bytes * 3 // 4 // left.row_bytes // tile.rows, MOST_TILES_IN_BLOCK)
    return Blocking(
        left.rows.count,
        right.columns,
        tile.rows,
        max(1, tiles),
        width,
        left.batch.count,
        left.interleaves_matrices,
        may_have_one_row=not left.axes,
    )


def _emit_product(
    left: LeftMatrices,
    right: RightMatrices[Any],
    epilogue: Epilogue,
    blocking: Blocking,
    kernel: Kernel,
) -> Tasks:
    task = _Task(kernel, left, right, epilogue, ProductBlock(kernel, blocking))
    if _is_staged(right, epilogue):
        task.store_by_rows()
    else:
        task.store_by_tiles()
    return blocking.tasks(left.depth.count, right.microkernel.products_in_instruction(kernel.lanes))


@dataclass(frozen=True)
class _Task:
    """The code of one block."""

    kernel: Kernel
    left: LeftMatrices
    right: RightMatrices[Any]
    epilogue: Epilogue
    block: ProductBlock

    def store_by_tiles(self) -> None:
        """Applies the epilogue to each tile while it is in the registers."""
        kernel = self.kernel
        for tile, rows, _ in self._summed_tiles():
            places = [self._place(row) for row in rows]
            if isinstance(self.right.columns, int):
                self.epilogue.store_parts(kernel, self._parts(tile, places))
                continue
            for number, offset, lanes, sums in tile.results():
                line, row, first = places[number]
                store = partial(self.epilogue.store, kernel, sums, line, row, first + offset)
                remaining = self.right.columns - (self.block.first_column + offset)
                with kernel.when(remaining >= lanes):
                    store(lanes)
                with kernel.when((remaining > 0) & (remaining < lanes)):
                    store(remaining)

    def _parts(
        self, tile: Tile[Any], places: list[tuple[Pointer, Scalar, Scalar]]
    ) -> Iterator[RowPart]:
        """The tile's rows, in parts of as many vectors as the epilogue stores at once."""
        size = self.epilogue.most_vectors
        for number, results in groupby(tile.results(), key=lambda result: result[0]):
            line, row, first = places[number]
            _, offsets, lanes, sums = zip(*results, strict=True)
            for n in range(0, len(sums), size):
                count = sum(lanes[n : n + size])
                yield RowPart(sums[n : n + size], line, row, first + offsets[n], count)

    def store_by_rows(self) -> None:
        """Stages the block's sums in scratch, and then applies the epilogue row by row."""
        kernel = self.kernel
        block = self.block
        width = block.blocking.width
        staged = kernel.scratch(block.blocking.most_rows * width + kernel.lanes, "int32")
        for tile, rows, panel in self._summed_tiles():
            corner = staged + (panel * self.right.microkernel.columns - block.first_column)
            tile.store([corner + (row - block.first_row) * width for row in rows])
        for count in block.widths() if isinstance(self.right.columns, int) else [self._columns()]:
            for place, row in block.rows():
                self.epilogue.store_from(kernel, staged + place * width, *self._place(row), count)

    def _columns(self) -> Scalar:
        """The number of columns in the strip."""
        return (self.right.columns - self.block.first_column).minimum(self.block.blocking.width)

    def _place(self, row: Scalar) -> tuple[Pointer, Scalar, Scalar]:
        """Where a row's results go: the address and the number of a row, and the first column."""
        columns = self.right.columns
        row, first = self.left.place_in_result(self.block.matrix, row, columns)
        line = self.kernel.output + row * self.left.result_shape(columns)[1]
        return line, row, self.block.first_column + first

    def _summed_tiles(self) -> Iterator[tuple[Tile[Any], list[Scalar], Scalar]]:
        """Loops over the tiles and sums each. It gives them with their rows and their panel."""
        kernel = self.kernel
        right = self.right
        add_rows = self.left.reader(kernel, self.block)
        for index, columns in self._panels():
            panel = right.panel(kernel, self.block.matrix, index, columns)
            for number, order in self.block.tiles():
                prefetch = self._share_of_next_panel(panel, number) if right.is_prefetched else None
                tile = Tile(kernel, right.microkernel, len(order), panel, prefetch)
                rows = [self.left.row_at(kernel, place) for place in order]
                add_rows(tile, rows)
                yield tile, rows, index

    def _panels(self) -> Iterator[tuple[Scalar, int]]:
        """Loops over the panels of the strip, each with the number of columns to multiply."""
        block = self.block
        width = self.right.microkernel.columns
        if _is_staged(self.right, self.epilogue):
            # The padding of the last panel is multiplied too, so that it needs no code of its own.
            with self.kernel.loop(0, self._columns(), width) as column:
                yield (block.first_column + column) // width, width
        else:
            for count in block.widths():
                yield block.strip, count

    def _share_of_next_panel(self, panel: Panel, tile: Scalar) -> Prefetch:
        blocking = self.block.blocking
        sharers = LIKELY_SHARERS
        if isinstance(blocking.rows, int):
            sharers = max(1, blocking.rows // blocking.height // int(blocking.row_blocks))
        share = ceil_divide(int(panel.stride), sharers)
        ahead = self.right.panel_stride + tile * (share * self.left.depth.count)
        # A tile that has no share asks again for what it is reading.
        return Prefetch(panel.start + (tile < sharers).choose(ahead, 0), share)
