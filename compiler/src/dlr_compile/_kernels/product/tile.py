"""The loop that sums one tile of a product in registers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Generic

from dlr_compile._codegen.integers import Integers
from dlr_compile._codegen.pointer import Pointer
from dlr_compile._codegen.scalar import Index, Scalar
from dlr_compile._codegen.target import LINE_BYTES
from dlr_compile._dtypes import item_bytes
from dlr_compile._kernels.positions import Positions
from dlr_compile._kernels.product.microkernel import Microkernel, Panel, Sums
from dlr_compile._plan.kernel import Kernel


@dataclass(frozen=True)
class Prefetch:
    """Memory to request while a tile runs: `elements` more of it for each term of the sum."""

    start: Pointer
    elements: int


class Tile(Generic[Sums]):
    """The products of `height` rows of the left operand with one panel."""

    def __init__(
        self,
        kernel: Kernel,
        microkernel: Microkernel[Sums],
        height: int,
        panel: Panel,
        prefetch: Prefetch | None = None,
    ) -> None:
        self._kernel = kernel
        self._microkernel = microkernel
        self._panel = panel
        self._prefetch = prefetch
        self.sums = [microkernel.start(kernel, panel, row) for row in range(height)]

    def add(self, rows: Sequence[Pointer], depth: Positions, part: Index = 0) -> None:
        """Sums over the axes of `depth`, whose strides are those of the left operand's `rows`.

        The panel may be several times as deep, and then `part` says which share of it to use.
        """
        kernel = self._kernel
        panel = self._panel
        stride = depth.strides[-1]
        with (
            self._microkernel.summing(kernel, self.sums) as sums,
            depth.runs(kernel, part) as (offset, first),
        ):
            for start, count in kernel.fixed_chunks(depth.extents[-1], self._microkernel.depth):
                starts = [row + (offset + start * stride) for row in rows]
                self._request(first + start, count)
                skipped = self._microkernel.panel_offset(first + start, panel.stride)
                rest = replace(panel, start=panel.start + skipped)
                self._microkernel.step(kernel, sums, starts, stride, rest, count)
        if panel.last_steps:
            panel.last_steps(self.sums, rows)

    def results(self) -> Iterator[tuple[int, int, int, Sums]]:
        """Each vector of sums, after its row and column in the tile and its number of lanes."""
        for row, sums in enumerate(self.sums):
            for result in self._microkernel.results(self._kernel, self._panel, row, sums):
                yield row, *result

    def store(self, rows: Sequence[Pointer]) -> None:
        """Stores the sums as they are, in whole vectors, at an address for each row."""
        for row, column, _, sums in self.results():
            if isinstance(sums, Integers):
                sums.store(rows[row] + column)
            else:
                (rows[row] + column).store(sums)

    def _request(self, first: Scalar, count: int) -> None:
        if prefetch := self._prefetch:
            line = LINE_BYTES // item_bytes(prefetch.start.dtype)
            for ahead in range(0, prefetch.elements * count, line):
                (prefetch.start + first * prefetch.elements + ahead).prefetch()


def multiply_tile(
    kernel: Kernel,
    microkernel: Microkernel[Sums],
    rows: Sequence[Pointer],
    depth: Positions,
    panel: Panel,
    prefetch: Prefetch | None = None,
) -> Tile[Sums]:
    """A tile whose terms have all been added."""
    tile = Tile(kernel, microkernel, len(rows), panel, prefetch)
    tile.add(rows, depth)
    return tile
