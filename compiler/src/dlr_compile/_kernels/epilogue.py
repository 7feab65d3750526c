"""The output stage of a kernel: the work on its sums before they leave the registers."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dlr_compile._codegen.integers import Integers
from dlr_compile._codegen.pointer import Pointer
from dlr_compile._codegen.scalar import Index
from dlr_compile._codegen.target import LINE_FLOATS
from dlr_compile._codegen.vector import Lanes, Vector
from dlr_compile._kernels.formula import RESULT, Term
from dlr_compile._kernels.positions import Positions
from dlr_compile._kernels.quantisation import Requantisation
from dlr_compile._plan.kernel import Kernel
from dlr_compile._plan.view import View

Floats = NDArray[np.floating]


@dataclass(frozen=True)
class RowPart:
    """The sums of `count` columns of one row, from `column` on. Its results start at `line`."""

    sums: Sequence[Vector | Integers]
    line: Pointer
    row: Index
    column: Index
    # If only a run knows it, there is one vector.
    count: Lanes

    def vectors(self, lanes: int) -> Iterator[tuple[Vector | Integers, Index, Lanes]]:
        """Each vector of sums, with its first column and the number of its lanes that count."""
        for offset, sums in zip(itertools.count(0, lanes), self.sums, strict=False):
            used = min(lanes, self.count - offset) if isinstance(self.count, int) else self.count
            yield sums, self.column + offset, used


@dataclass(frozen=True)
class Epilogue:
    """What is done to float32 or int32 sums, in this order. Any step may be left out.

    The result is a matrix. In an image, a row is a pixel and a column a channel.
    """

    # A number to add to each column: an int32 for a quantised layer. `with_bias` sets it.
    bias: View | None = None
    # A formula of `RESULT`, which is the sum as a float. Without one, the results are int32.
    # In its views, the last axis is the columns and the others the rows.
    formula: Term | None = RESULT
    # The conversion of the formula's floats to bytes.
    requantisation: Requantisation | None = None

    @property
    def dtype(self) -> str:
        if self.requantisation:
            return self.requantisation.dtype
        return "float32" if self.formula else "int32"

    @property
    def most_vectors(self) -> int:
        """The number of vectors that are stored at once. Four of floats make one of bytes."""
        return 4 if self.requantisation else 1

    def views(self) -> list[View]:
        views = self.formula.views() if self.formula else []
        if self.requantisation:
            views += [self.requantisation.scale, self.requantisation.zero_point]
        return views

    def with_bias(self, addends: NDArray[Any]) -> Epilogue:
        """This epilogue, with a number for each column added to its bias."""
        # The padding lets the last columns be read as a whole vector.
        padded = np.pad(addends, (0, LINE_FLOATS))
        total = padded + self.bias.array() if self.bias else padded
        return replace(self, bias=View.of_array(total))

    def store(
        self,
        kernel: Kernel,
        sums: Vector | Integers,
        line: Pointer,
        row: Index,
        column: Index,
        lanes: Lanes,
    ) -> None:
        """Finishes one vector of a row's sums, and stores it. The row's results start at `line`."""
        self.store_parts(kernel, [RowPart([sums], line, row, column, lanes)])

    def store_parts(self, kernel: Kernel, parts: Iterable[RowPart]) -> None:
        """Finishes and stores several parts. Up to four vectors are requantised together."""
        waiting: list[RowPart] = []
        for part in parts:
            if sum(len(it.sums) for it in (*waiting, part)) > self.most_vectors:
                self._write(kernel, waiting)
                waiting = []
            waiting.append(part)
        self._write(kernel, waiting)

    def store_from(
        self, kernel: Kernel, sums: Pointer, line: Pointer, row: Index, first: Index, count: Index
    ) -> None:
        """As `store`, for `count` columns whose sums are in memory that is padded to a vector."""
        for start, length in kernel.fixed_chunks(count, self.most_vectors * kernel.lanes):
            vectors = [_load(kernel, sums + start + it) for it in range(0, length, kernel.lanes)]
            self.store_parts(kernel, [RowPart(vectors, line, row, first + start, length)])

    def _result(
        self, kernel: Kernel, sums: Vector | Integers, row: Index, column: Index, lanes: Lanes
    ) -> Vector | Integers:
        """Adds the bias, and applies the formula. A quantised layer may give its sums as floats."""

        def load(view: View) -> Vector:
            start = Positions.of_axes(view, 0, -1).offset(kernel.scalar(row))
            step = view.strides[-1]
            return (kernel.read(view) + start + column * step).load(lanes, step)

        has_integer_bias = self.bias is not None and self.bias.dtype == "int32"
        if isinstance(sums, Vector) and (has_integer_bias or self.formula is None):
            sums = Integers.of_floats(sums)
        if self.bias:
            bias = kernel.read(self.bias) + column
            if isinstance(sums, Vector):
                sums += bias.load()
            else:
                sums += Integers.load(kernel, bias, kernel.lanes)
        if self.formula is None:
            return sums
        floats = sums if isinstance(sums, Vector) else sums.as_floats()
        return self.formula.evaluate(kernel, load, {RESULT: floats})

    def _write(self, kernel: Kernel, parts: list[RowPart]) -> None:
        results: list[Any] = [
            self._result(kernel, sums, part.row, column, lanes)
            for part in parts
            for sums, column, lanes in part.vectors(kernel.lanes)
        ]
        joined = results[0]
        if self.requantisation:
            is_bounded = (
                self.formula is not None and self.formula.largest({RESULT: 2.0**31}) < 2**31
            )
            joined = self.requantisation.apply(kernel, results, is_bounded)
        start = 0
        for part in parts:
            destination = part.line + part.column
            if isinstance(joined, Vector):
                destination.store(joined, part.count)
            else:
                assert isinstance(part.count, int)
                joined.part(start, part.count).store(destination)
            start += len(part.sums) * kernel.lanes

    def folded_into(self, weights: Floats) -> tuple[Floats, Floats, Epilogue]:
        """Folds constant scales and addends into weights and a bias, and gives the rest too.

        The last axis of `weights` is the columns. Scaling float16 would round, so it is not done.
        """
        scale: Floats = np.ones(weights.shape[-1], np.float32)
        bias: Floats = np.zeros(weights.shape[-1], np.float32)
        formula = self.formula
        while formula and (step := _foldable_step(formula)):
            operation, operand, rest = step
            if operation == "add":
                bias = bias + operand
            elif operation == "subtract":
                bias = bias - operand
            elif weights.dtype == np.float32:
                scale = scale * operand
                bias = bias * operand
            else:
                break
            formula = rest
        scaled = weights if (scale == 1).all() else weights * scale
        return scaled, bias, replace(self, formula=formula)


def _load(kernel: Kernel, source: Pointer) -> Vector | Integers:
    """One whole vector, of the pointer's type."""
    if source.dtype == "float32":
        return source.load()
    return Integers.load(kernel, source, kernel.lanes)


def _foldable_step(formula: Term) -> tuple[str, Floats, Term] | None:
    """The operation, the constant and the rest, if all that uses `RESULT` scales or adds."""
    users = [term for term in formula.walk() if RESULT in term.arguments]
    if len(users) != 1 or users[0].operation not in ("add", "subtract", "multiply"):
        return None
    (user,) = users
    if user.operation == "subtract" and user.arguments[0] is not RESULT:
        return None
    first, second = user.arguments
    other = second if first is RESULT else first
    if other.operation == "number":
        operand = np.array(other.number, np.float32)
    elif other.view and (row := _repeated_row(other.view)) and row.is_constant:
        operand = row.array().astype(np.float32)
    else:
        return None
    if not np.isfinite(operand).all():
        return None
    return user.operation, operand, formula.replaced({user: RESULT})


def _repeated_row(view: View) -> View | None:
    """The view's first row, if every other repeats it."""
    if Positions.of_axes(view, 0, -1).strides != (0,):
        return None
    return View(view.base, view.shape[-1:], view.strides[-1:], view.offset)
