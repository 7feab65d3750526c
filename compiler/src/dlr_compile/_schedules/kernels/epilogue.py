"""The elementwise work that a kernel does on its results before they leave the registers."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from dlr_compile._schedules.codegen.kernel import Kernel
from dlr_compile._schedules.codegen.values import Index, Vector
from dlr_compile._schedules.formula import RESULT, Term
from dlr_compile._schedules.view import Floats, View


@dataclass(frozen=True)
class Epilogue:
    """A formula of `RESULT` whose views are matrices: a row a pixel, a column a channel."""

    formula: Term = RESULT

    def apply(
        self, kernel: Kernel, result: Vector, row: Index, column: Index, lanes: int
    ) -> Vector:
        def load(view: View) -> Vector:
            row_step, step = view.strides
            return (kernel.read(view) + row * row_step + column * step).load(lanes, step)

        return self.formula.evaluate(kernel, load, {RESULT: result})

    def split_affine(self, channels: int) -> tuple[Floats, Floats, Epilogue]:
        """A scale and a bias for each channel, to fold into the weights, and what remains."""
        scale = np.ones(channels, np.float32)
        bias = np.zeros(channels, np.float32)
        formula = self.formula
        while step := _first_step(formula):
            operation, operand, formula = step
            if operation == "multiply":
                scale = scale * operand
                bias = bias * operand
            else:
                bias = bias + operand
        return scale, bias, Epilogue(formula)


def _first_step(formula: Term) -> tuple[str, Floats, Term] | None:
    """The only use of `RESULT`, if it adds or multiplies by a constant, and the rest."""
    users = [term for term in formula.walk() if RESULT in term.arguments]
    if len(users) != 1 or users[0].operation not in ("add", "multiply"):
        return None
    (user,) = users
    other = user.arguments[user.arguments[0] is RESULT]
    if other.operation == "number":
        operand = np.array(other.number, np.float32)
    elif other.view and other.view.is_constant and _is_per_channel(other.view):
        operand = other.view.array()[0]
    else:
        return None
    if not np.isfinite(operand).all():
        return None
    rest = formula.substituted(lambda term: RESULT if term is user else None)
    return user.operation, operand, rest


def _is_per_channel(view: View) -> bool:
    return view.shape[0] == 1 or view.strides[0] == 0
