"""The microkernels for integers: instructions that add products of small ones to int32 sums."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dlr_compile._codegen.integers import Integers
from dlr_compile._codegen.pointer import Pointer
from dlr_compile._codegen.target import Feature, Target
from dlr_compile._dtypes import item_bytes
from dlr_compile._kernels.product.microkernel import Accumulators, Microkernel, Panel, pack_panels
from dlr_compile._plan.kernel import Kernel
from dlr_compile._sizes.functions import ceil_divide
from dlr_compile._sizes.polynomial import Size

# The left and right operands of some steps.
Operands = Sequence[tuple[Integers, Integers]]
# A function that adds their products to a vector of sums.
Addition = Callable[[Integers, Operands], Integers]


@dataclass(frozen=True, kw_only=True)
class Dot(Microkernel[Integers]):
    """A microkernel whose instruction adds `terms` products to each of `lanes` sums."""

    instruction: str
    add: Addition
    # The type of the left terms. The right ones are signed, and as wide.
    dtype: str
    lanes: int
    # The number of steps that `add` takes at once.
    together: int = 1
    # The number of steps whose left terms one load fetches, where an instruction can pick a lane.
    fetched: int = 1

    can_be_staged = True

    @property
    def name(self) -> str:
        return f"{super().name}_{self.instruction}"

    @property
    def vectors(self) -> int:
        return self.columns // self.lanes

    @property
    def depth(self) -> int:
        return self.terms * self.together * self.fetched

    def products_in_instruction(self, lanes: int) -> int:
        return self.lanes * self.terms

    def narrowed_to(self, columns: int) -> Dot:
        """The same instruction, with the widest tile that adds the fewest columns of padding."""
        widths = range(self.vectors, min(2, ceil_divide(columns, self.lanes)) - 1, -1)
        vectors = min(widths, key=lambda it: -columns % (it * self.lanes), default=1)
        # More rows make up for it, so that as many sums hide the instruction's latency.
        rows = self.rows * 2 if 2 * vectors <= self.vectors and self.fetched == 1 else self.rows
        return replace(self, rows=rows, columns=vectors * self.lanes)

    def pack(self, target: Target, matrices: NDArray[Any]) -> NDArray[Any]:
        padded = np.pad(matrices, [(0, 0), (0, -matrices.shape[1] % self.depth), (0, 0)])
        return pack_panels(padded, self.columns, self.terms)

    def start(self, kernel: Kernel, panel: Panel, row: int) -> list[Pointer]:
        if panel.initial:
            columns = range(0, self.columns, self.lanes)
            starts = (panel.initial(row) + column for column in columns)
            return [Integers.load(kernel, start, self.lanes).variable() for start in starts]
        zeros = Integers.repeat(kernel, kernel.scalar(0, "int32"), self.lanes)
        return [zeros.variable() for _ in range(self.vectors)]

    def step(
        self,
        kernel: Kernel,
        sums: Accumulators,
        rows: Sequence[Pointer],
        stride: Size,
        panel: Panel,
        count: int,
    ) -> None:
        assert (stride, count) == (1, self.depth)
        words = [row.cast(f"int{8 * item_bytes(self.dtype) * self.terms}") for row in rows]
        fetched = [Integers.load(kernel, it, self.fetched) for it in words if self.fetched > 1]
        width = self.lanes * self.terms

        def left(row: int, step: int) -> Integers:
            if fetched:
                return fetched[row].picked([step] * self.lanes).reinterpret(self.dtype)
            terms = Integers.repeat(kernel, (words[row] + step).get(), self.lanes)
            return terms.reinterpret(self.dtype)

        def right(vector: int, step: int) -> Integers:
            start = panel.start + (step * self.vectors + vector) * width
            return Integers.load(kernel, start, width).cast(self.dtype.removeprefix("u"))

        for first in range(0, self.together * self.fetched, self.together):
            steps = range(first, first + self.together)
            rights = [[right(vector, step) for step in steps] for vector in range(self.vectors)]
            for row, slots in enumerate(sums):
                lefts = [left(row, step) for step in steps]
                for factors, slot in zip(rights, slots, strict=True):
                    total = Integers.load(kernel, slot, self.lanes)
                    self.add(total, list(zip(lefts, factors, strict=True))).store(slot)

    def results(
        self, kernel: Kernel, panel: Panel, row: int, sums: list[Pointer]
    ) -> Iterator[tuple[int, int, Integers]]:
        for vector, slot in enumerate(sums):
            totals = Integers.load(kernel, slot, self.lanes)
            for start in range(0, self.lanes, kernel.lanes):
                column = vector * self.lanes + start
                if column < panel.columns:
                    part = totals.picked(range(start, start + kernel.lanes))
                    yield column, min(kernel.lanes, panel.columns - column), part


def for_int16(target: Target) -> Dot:
    """The target's fastest microkernel for int16. Every target has one."""
    if target.has(Feature.VNNI):
        return _dot(target, "vpdpwssd", vnni("vpdpwssd"), "int16", rows=6)
    if target.has(Feature.SSE2):
        return _dot(target, "pmaddwd", _pairs, "int16", rows=6)
    # This is portable IR. On NEON it becomes `smlal` and `smlal2`, which fill two registers.
    widening = _dot(target, "widening", _widening, "int16", rows=5)
    return replace(widening, terms=1, lanes=2 * target.lanes, fetched=4)


def for_bytes(target: Target) -> Dot | None:
    """A microkernel that is exact for all bytes, if the target has one."""
    if target.has(Feature.VNNI):
        return _dot(target, "vpdpbusd", vnni("vpdpbusd"), "uint8", rows=6)
    if target.has(Feature.DOTPROD):
        return replace(_dot(target, "sdot", sdot, "int8", rows=5), fetched=4)
    return None


def for_symmetric_bytes(target: Target) -> Dot | None:
    """A microkernel that adds two products of bytes in 16 bits, which only -128 can overflow."""
    if target.has(Feature.NEON_ARITHMETIC):
        name, columns = "aarch64.neon.saddlp.v4i32.v8i16", 16
    elif target.has(Feature.NEON_32):
        name, columns = "arm.neon.vpaddls.v4i32.v8i16", 8
    else:
        return None

    def add(total: Integers, operands: Operands) -> Integers:
        words = reduce(operator.add, (x.cast("int16") * y.cast("int16") for x, y in operands))
        halves = (words.picked(range(start, start + 8)) for start in (0, 8))
        return total + Integers.joined([it.call(name, dtype="int32") for it in halves])

    return Dot(4, columns, 2, instruction="smull", add=add, dtype="int8", lanes=8, together=2)


def for_small_bytes(target: Target, together: int) -> Dot | None:
    """A microkernel that adds the products of `together` steps in 16 bits, which may overflow."""
    if not target.has(Feature.AVX2):
        return None
    name = "pmaddubsw" if together == 1 else f"pmaddubsw_x{together}"
    return replace(_dot(target, name, _in_16_bits, "uint8", rows=4), together=together)


def _dot(target: Target, instruction: str, add: Addition, dtype: str, rows: int) -> Dot:
    """A microkernel whose instruction takes 32 bits of terms for each lane."""
    lanes = target.lanes
    columns = target.registers // 8 * lanes
    terms = 4 // item_bytes(dtype)
    return Dot(rows, columns, terms, instruction=instruction, add=add, dtype=dtype, lanes=lanes)


def _widening(total: Integers, operands: Operands) -> Integers:
    ((left, right),) = operands
    return total + left.cast("int32") * right.cast("int32")


def pair_sums(left: Integers, right: Integers) -> Integers:
    """Multiplies int16 and adds the products in pairs, by the `pmaddwd` of the vectors' size."""
    left = left.reinterpret("int16")
    name = {8: "sse2.pmadd.wd", 16: "avx2.pmadd.wd", 32: "avx512.pmaddw.d.512"}[left.count]
    return left.call(f"x86.{name}", right.reinterpret("int16"), dtype="int32")


def _pairs(total: Integers, operands: Operands) -> Integers:
    ((left, right),) = operands
    return total + pair_sums(left, right)


def byte_pair_sums(unsigned: Integers, signed: Integers) -> Integers:
    """Multiplies bytes and adds the products in pairs, as int16, by `pmaddubsw`."""
    name = {32: "x86.avx2.pmadd.ub.sw", 64: "x86.avx512.pmaddubs.w.512"}[unsigned.count]
    return unsigned.call(name, signed, dtype="int16")


def _in_16_bits(total: Integers, operands: Operands) -> Integers:
    words = reduce(operator.add, (byte_pair_sums(*pair) for pair in operands))
    return total + pair_sums(words, words.like(1))


def vnni(instruction: str) -> Addition:
    def add(total: Integers, operands: Operands) -> Integers:
        return total.call(f"x86.avx512.{instruction}.{32 * total.count}", *operands[0])

    return add


def sdot(total: Integers, operands: Operands) -> Integers:
    ((left, right),) = operands
    return total.call("aarch64.neon.sdot.v4i32.v16i8", right, left)
