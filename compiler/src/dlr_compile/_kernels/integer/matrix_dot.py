"""The microkernel for ARM's `smmla`, which multiplies two rows of eight bytes by two columns."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

from dlr_compile._codegen.integers import Integers
from dlr_compile._codegen.pointer import Pointer
from dlr_compile._kernels.integer.dots import Dot, Operands
from dlr_compile._kernels.product.microkernel import Accumulators, Panel
from dlr_compile._plan.kernel import Kernel
from dlr_compile._sizes.polynomial import Size

T = TypeVar("T")

_TERMS = 8


@dataclass(frozen=True, kw_only=True)
class MatrixDot(Dot):
    """While it sums, a register holds two columns of a pair of rows. An odd row pairs itself."""

    @contextmanager
    def summing(self, kernel: Kernel, sums: Accumulators) -> Iterator[Accumulators]:
        pairs = _pairs(sums)
        blocks = [
            [it.variable() for slots in zip(*pair, strict=True) for it in _exchanged(kernel, slots)]
            for pair in pairs
        ]
        yield blocks
        for pair, slots in zip(pairs, blocks, strict=True):
            for vector, targets in enumerate(zip(*pair, strict=True)):
                rows = _exchanged(kernel, slots[2 * vector : 2 * vector + 2])
                for row, target in zip(rows, targets, strict=True):
                    row.store(target)

    def step(
        self,
        kernel: Kernel,
        sums: Accumulators,
        rows: Sequence[Pointer],
        stride: Size,
        panel: Panel,
        count: int,
    ) -> None:
        lefts = [
            Integers.joined([Integers.load(kernel, row, _TERMS) for row in pair])
            for pair in _pairs(rows)
        ]
        for number, slots in enumerate(zip(*sums, strict=True)):
            right = Integers.load(kernel, panel.start + 2 * _TERMS * number, 2 * _TERMS)
            for left, slot in zip(lefts, slots, strict=True):
                self.add(Integers.load(kernel, slot, self.lanes), [(left, right)]).store(slot)


def _smmla(total: Integers, operands: Operands) -> Integers:
    return total.call("aarch64.neon.smmla.v4i32.v16i8", *operands[0])


SMMLA = MatrixDot(6, 16, _TERMS, instruction="smmla", add=_smmla, dtype="int8", lanes=4)


def _pairs(rows: Sequence[T]) -> list[tuple[T, T]]:
    return [(rows[n], rows[min(n + 1, len(rows) - 1)]) for n in range(0, len(rows), 2)]


def _exchanged(kernel: Kernel, slots: Sequence[Pointer]) -> list[Integers]:
    """The first halves of two vectors of sums, and then their second halves."""
    both = Integers.joined([Integers.load(kernel, slot, 4) for slot in slots])
    return [both.picked([0, 1, 4, 5]), both.picked([2, 3, 6, 7])]
