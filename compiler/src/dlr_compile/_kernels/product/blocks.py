"""Cuts a product into a block for each task, and a block into tiles."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from dlr_compile._codegen.elements import unravel
from dlr_compile._codegen.entry import Tasks
from dlr_compile._codegen.scalar import Index, Scalar
from dlr_compile._plan.kernel import Kernel
from dlr_compile._sizes.functions import ceil_divide, estimate
from dlr_compile._sizes.polynomial import Size

# With so many tiles, a last one of full height wastes too little to be worth code of its own.
MANY_TILES = 48
# With so many tasks, a product keeps the threads of any likely processor busy.
MANY_TASKS = 32


@dataclass(frozen=True)
class Blocking:
    """The division of a batch of products into tasks.

    Consecutive tasks take the strips of columns of the same rows, which therefore stay cached.
    """

    rows: Size
    columns: Size
    # The number of rows in a tile, and the most tiles in a block. Blocks are about equally high.
    height: int
    most_tiles: int
    # The number of columns in a strip.
    width: int
    matrices: Size = 1
    # Whether a thread takes the same rows of every matrix before it moves on to other rows.
    interleaves_matrices: bool = False
    # Whether an open number of rows is often 1, as in a model that generates, which gets a tile.
    may_have_one_row: bool = False

    @property
    def tiles(self) -> Size:
        return ceil_divide(self.rows, self.height)

    @property
    def row_blocks(self) -> Size:
        return ceil_divide(self.tiles, self.most_tiles)

    @property
    def strips(self) -> Size:
        return ceil_divide(self.columns, self.width)

    @property
    def most_rows(self) -> int:
        """The number of rows in the highest block, in whole tiles."""
        if isinstance(self.tiles, int):
            return ceil_divide(self.tiles, max(1, int(self.row_blocks))) * self.height
        return self.most_tiles * self.height

    @property
    def adapts_to_threads(self) -> bool:
        """Whether a call with more threads than tasks cuts more blocks, down to single tiles."""
        count = self.matrices * self.row_blocks * self.strips
        return self.tiles != self.row_blocks and not (
            isinstance(count, int) and count >= MANY_TASKS
        )

    def tasks(self, depth: Size, products_in_instruction: int) -> Tasks:
        """The tasks of a product over `depth` terms, with so many products in one instruction."""
        products = self.matrices * self.rows * self.columns * depth
        work = ceil_divide(products, products_in_instruction)
        step = self.matrices * self.strips
        most = step * self.tiles if self.adapts_to_threads else None
        return Tasks(step * self.row_blocks, work, step=step, most=most)


class ProductBlock:
    """The part of a product that the running task computes: some rows, in one strip of columns."""

    def __init__(self, kernel: Kernel, blocking: Blocking) -> None:
        self._kernel = kernel
        self.blocking = blocking
        matrices, strips = blocking.matrices, blocking.strips
        count = kernel.scalar(blocking.row_blocks).as_natural()
        if blocking.adapts_to_threads:
            count = kernel.task_count // kernel.scalar(matrices * strips).as_natural()
        if blocking.interleaves_matrices:
            number, self.matrix, self.strip = unravel(kernel.task, (count, matrices, strips))
        else:
            self.matrix, number, self.strip = unravel(kernel.task, (matrices, count, strips))
        self._tiles = [(at * blocking.tiles).as_natural() // count for at in (number, number + 1)]
        self.first_row = self._tiles[0] * blocking.height
        self.first_column = self.strip * blocking.width

    def rows(self) -> Iterator[tuple[Scalar, Scalar]]:
        """Loops over the rows, each with its number in the block and in the matrix."""
        stop = (self._tiles[1] * self.blocking.height).minimum(self.blocking.rows)
        with self._kernel.loop(0, (stop - self.first_row).as_natural()) as place:
            yield place, self.first_row + place

    def rows_to_pack(self) -> Iterator[tuple[Scalar, Scalar]]:
        """As `rows`, but skipped if the thread's last task had the same rows, and packed them."""
        kernel = self._kernel
        follows = kernel.previous_task().equals(kernel.task - 1)
        with kernel.when(self.strip.equals(0) | ~follows):
            yield from self.rows()

    def tiles(self) -> Iterator[tuple[Scalar, list[Scalar]]]:
        """Loops over the tiles, each with its number in the block and its rows in the matrix."""
        blocking = self.blocking
        first, stop = self._tiles
        tiles = row_tiles(
            self._kernel, blocking.rows, blocking.height, first, stop, blocking.may_have_one_row
        )
        for number, rows in tiles:
            yield number - self._tiles[0], rows

    def widths(self) -> Iterator[int]:
        """Branches on the strip's number of columns, since the last may have fewer.

        If the number of columns is open, every strip counts as whole.
        """
        columns, width = self.blocking.columns, self.blocking.width
        if not isinstance(columns, int):
            yield width
            return
        whole, rest = divmod(columns, width)
        if whole:
            with self._kernel.when(self.strip < whole):
                yield width
        if rest:
            with self._kernel.when(self.strip.equals(whole)):
                yield rest


def row_tiles(
    kernel: Kernel, total: Size, height: int, first: Index, stop: Index, may_have_one: bool = False
) -> Iterator[tuple[Scalar, list[Scalar]]]:
    """Loops over the tiles from `first` to `stop` of `total` rows, each with its number and rows.

    The last tile may repeat the last row, so a tile must overwrite its output and not add to it.
    """
    if isinstance(total, int) and (total < MANY_TILES * height or total % height == 0):
        whole, rest = divmod(total, height)
        if whole:
            with kernel.loop(first, kernel.scalar(stop).minimum(whole)) as tile:
                yield tile, [tile * height + row for row in range(height)]
        if rest:
            with kernel.when(kernel.scalar(stop) > whole):
                yield kernel.scalar(whole), [kernel.scalar(total - rest + i) for i in range(rest)]
        return
    last = kernel.scalar(total - 1).as_natural()
    wanted = {height}
    if not isinstance(total, int):
        if estimate(total) < 2**12:
            wanted |= {ceil_divide(height, 3), ceil_divide(2 * height, 3)}
        if may_have_one:
            wanted.add(1)
    heights = sorted(wanted)
    with kernel.loop(first, stop) as tile:
        top = tile * height
        needed = (total - top).minimum(height)
        for lower, rows in zip([0, *heights], heights, strict=False):
            with kernel.when((needed > lower) & (needed <= rows)):
                yield tile, [top + i if i <= lower else last.minimum(top + i) for i in range(rows)]
