"""A formula is elementwise arithmetic and reductions that a kernel evaluates in registers.

It is a graph of `Term`s, and is passed around as the term of its result. A condition is a float
that is 0 or 1, which LLVM turns back into a mask.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass, replace

import numpy as np

from dlr_compile._codegen import vector_math
from dlr_compile._codegen.function import Function
from dlr_compile._codegen.vector import Mask, Vector
from dlr_compile._plan.view import View


def _condition(mask: Mask, like: Vector) -> Vector:
    return mask.choose(like.like(1.0), like.like(0.0))


def _is_set(condition: Vector) -> Mask:
    return condition.compare("une", 0.0)


ARITHMETIC: dict[str, Callable[..., Vector]] = {
    "add": Vector.__add__,
    "subtract": Vector.__sub__,
    "multiply": Vector.__mul__,
    "divide": Vector.__truediv__,
    # The last step of a softmax multiplies the powers by the reciprocal of their sum.
    "softmax": Vector.__mul__,
    "maximum": Vector.maximum,
    "minimum": Vector.minimum,
    "negative": Vector.__neg__,
    "abs": lambda x: x.intrinsic("fabs"),
    "sqrt": lambda x: x.intrinsic("sqrt"),
    "floor": lambda x: x.intrinsic("floor"),
    "ceil": lambda x: x.intrinsic("ceil"),
    "round": lambda x: x.intrinsic("rint"),
    "equal": lambda a, b: _condition(a.compare("oeq", b), a),
    "less": lambda a, b: _condition(a.compare("olt", b), a),
    "less_equal": lambda a, b: _condition(a.compare("ole", b), a),
    "is_nan": lambda x: _condition(x.compare("uno", 0.0), x),
    "where": lambda condition, a, b: _is_set(condition).choose(a, b),
    "not": lambda x: _condition(x.compare("oeq", 0.0), x),
    "and": lambda a, b: _is_set(a).choose(b, a),
    "or": lambda a, b: _is_set(a).choose(a, b),
}
TRANSCENDENTAL: dict[str, Callable[..., Vector]] = {
    "exp": vector_math.exp,
    "exp_of_negative": vector_math.exp_of_negative,
    "expm1": vector_math.expm1,
    "log": vector_math.log,
    "log1p": vector_math.log1p,
    "erf": vector_math.erf,
    "sigmoid": vector_math.sigmoid,
    "tanh": vector_math.tanh,
    "tanh_of_softplus": vector_math.tanh_of_softplus,
    "sin": vector_math.sin,
    "cos": vector_math.cos,
    "asin": vector_math.asin,
    "acos": vector_math.acos,
    "atan": vector_math.atan,
}
FUNCTIONS = ARITHMETIC | TRANSCENDENTAL
# The cost of each function in vector operations, where that is not 1.
_COSTS = {"number": 0, "divide": 3, "sqrt": 4, **dict.fromkeys(TRANSCENDENTAL, 16)}

# For each reduction, the function that combines two values, and its neutral value.
REDUCTIONS: dict[str, tuple[Callable[[Vector, Vector], Vector], float]] = {
    "reduce_add": (Vector.__add__, 0.0),
    "reduce_maximum": (Vector.maximum, float("-inf")),
    # The maximum of the values that are not NaN.
    "reduce_nanmax": (Vector.raised_to, float("-inf")),
    "reduce_minimum": (Vector.minimum, float("inf")),
}


@dataclass(frozen=True, eq=False)
class Term:
    """One of `FUNCTIONS` or `REDUCTIONS` applied to `arguments`, or a leaf."""

    operation: str
    arguments: tuple[Term, ...] = ()
    number: float = 0.0
    view: View | None = None

    def walk(self, known: Container[Term] = ()) -> list[Term]:
        """Every term once, arguments first. It does not look into those that are `known`."""
        seen: dict[Term, None] = {}

        def visit(term: Term) -> None:
            if term not in seen:
                for argument in () if term in known else term.arguments:
                    visit(argument)
                seen[term] = None

        visit(self)
        return list(seen)

    def is_same(self, other: Term) -> bool:
        """Whether both are one term, or read one view. Each use of an operand has its own term."""
        return self is other or (self.view is not None and self.view == other.view)

    def views(self) -> list[View]:
        return [term.view for term in self.walk() if term.view]

    def replaced(self, replacements: Mapping[Term, Term]) -> Term:
        """The formula with some terms replaced. Those that do not depend on them stay the same."""
        rebuilt = dict(replacements)
        for term in self.walk(replacements):
            if term not in rebuilt and any(argument in rebuilt for argument in term.arguments):
                arguments = tuple(rebuilt.get(it, it) for it in term.arguments)
                rebuilt[term] = replace(term, arguments=arguments)
        return rebuilt.get(self, self)

    def cost(self, known: Container[Term] = ()) -> int:
        """The number of vector operations, apart from those of the terms that are `known`."""
        return sum(_COSTS.get(it.operation, 1) for it in self.walk(known) if it not in known)

    def largest(self, known: Mapping[Term, float]) -> float:
        """A bound on the term's magnitude, given some others'. It is infinite if none is seen."""
        bounds = dict(known)
        for term in self.walk(known):
            arguments = [bounds.get(it, math.inf) for it in term.arguments]
            if term.operation == "number":
                bounds[term] = abs(term.number)
            elif term.view and term.view.is_constant:
                stored = View.whole(term.view.base).array()
                bounds[term] = float(np.abs(stored.astype("float64")).max())
            elif term.operation == "multiply":
                bounds[term] = math.prod(arguments)
            elif term.operation in ("add", "subtract", "maximum", "minimum"):
                bounds[term] = sum(arguments)
        return bounds.get(self, math.inf)

    def with_views(self, change: Callable[[View], View]) -> Term:
        return self.replaced({it: element_of(change(it.view)) for it in self.walk() if it.view})

    def evaluate(
        self, code: Function, load: Callable[[View], Vector], known: dict[Term, Vector]
    ) -> Vector:
        """Writes the term's code. `known` has `RESULT` and the reductions, and gains the rest."""
        if self not in known:
            if self.view:
                known[self] = load(self.view)
            elif self.operation == "number":
                known[self] = code.immediate_vector(self.number)
            else:
                arguments = [argument.evaluate(code, load, known) for argument in self.arguments]
                known[self] = FUNCTIONS[self.operation](*arguments)
        return known[self]


# The term that stands for a kernel's own result, in the formula of its epilogue.
RESULT = Term("result")


def apply(operation: str, *arguments: Term | float) -> Term:
    terms = (a if isinstance(a, Term) else Term("number", number=a) for a in arguments)
    return Term(operation, tuple(terms))


def element_of(view: View) -> Term:
    """The leaf that loads an operand."""
    return Term("element", view=view)
