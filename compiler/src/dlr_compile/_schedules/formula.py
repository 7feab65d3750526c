"""Elementwise arithmetic and row reductions, as a graph that a kernel evaluates in registers."""

from __future__ import annotations

from collections.abc import Callable, Container
from dataclasses import dataclass, replace

from dlr_compile._schedules.codegen import vector_math
from dlr_compile._schedules.codegen.function import Function
from dlr_compile._schedules.codegen.values import Vector
from dlr_compile._schedules.view import View

ARITHMETIC: dict[str, Callable[..., Vector]] = {
    "add": Vector.__add__,
    "subtract": Vector.__sub__,
    "multiply": Vector.__mul__,
    "divide": Vector.__truediv__,
    "maximum": Vector.maximum,
    "minimum": Vector.minimum,
    "negative": Vector.__neg__,
    "abs": lambda x: x.intrinsic("fabs"),
    "sqrt": lambda x: x.intrinsic("sqrt"),
    "rsqrt": lambda x: x.code.splat(1.0) / x.intrinsic("sqrt"),
    "scale_negative": lambda x, slope: x.compare("ogt", 0.0).choose(x, x * slope),
}
TRANSCENDENTAL: dict[str, Callable[..., Vector]] = {
    "exp": vector_math.exp,
    "erf": vector_math.erf,
    "sigmoid": vector_math.sigmoid,
    "tanh": vector_math.tanh,
}
FUNCTIONS = ARITHMETIC | TRANSCENDENTAL

# How two values combine, and the value that changes nothing.
REDUCTIONS: dict[str, tuple[Callable[[Vector, Vector], Vector], float]] = {
    "row_sum": (Vector.__add__, 0.0),
    "row_max": (Vector.maximum, float("-inf")),
}


@dataclass(frozen=True, eq=False)
class Term:
    """One of `FUNCTIONS` or `REDUCTIONS` applied to `arguments`, or a leaf."""

    operation: str
    arguments: tuple[Term, ...] = ()
    number: float = 0.0
    view: View | None = None

    def walk(self) -> list[Term]:
        """Every term once, arguments first."""
        seen: dict[Term, None] = {}

        def visit(term: Term) -> None:
            if term not in seen:
                for argument in term.arguments:
                    visit(argument)
                seen[term] = None

        visit(self)
        return list(seen)

    def views(self) -> list[View]:
        return [term.view for term in self.walk() if term.view]

    def uses(self, operations: Container[str]) -> bool:
        return any(term.operation in operations for term in self.walk())

    def substituted(self, substitute: Callable[[Term], Term | None]) -> Term:
        rebuilt: dict[Term, Term] = {}
        for term in self.walk():
            arguments = tuple(rebuilt[argument] for argument in term.arguments)
            kept = replace(term, arguments=arguments) if arguments else term
            rebuilt[term] = substitute(term) or kept
        return rebuilt[self]

    def with_views(self, change: Callable[[View], View]) -> Term:
        return self.substituted(lambda term: element_of(change(term.view)) if term.view else None)

    def evaluate(
        self, code: Function, load: Callable[[View], Vector], known: dict[Term, Vector]
    ) -> Vector:
        """`known` must hold `RESULT` and the reductions, where used, and gains the other terms."""
        if self not in known:
            if self.view:
                known[self] = load(self.view)
            elif self.operation == "number":
                known[self] = code.splat(self.number)
            else:
                arguments = [argument.evaluate(code, load, known) for argument in self.arguments]
                known[self] = FUNCTIONS[self.operation](*arguments)
        return known[self]


# What the kernel itself computed, in the formula of its epilogue.
RESULT = Term("result")


def apply(operation: str, *arguments: Term | float) -> Term:
    terms = (a if isinstance(a, Term) else Term("number", number=a) for a in arguments)
    return Term(operation, tuple(terms))


def element_of(view: View) -> Term:
    return Term("element", view=view)
