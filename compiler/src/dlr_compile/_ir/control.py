"""Branches and loops. A dimension that differs between their paths becomes a new symbol."""

from collections.abc import Callable, Sequence

from dlr_compile._ir.graph import (
    Block,
    InvalidError,
    UnsupportedError,
    Value,
    add_node,
    building,
    current_block,
)
from dlr_compile._ir.symbols import measure, measured
from dlr_compile._ir.tensor import Tensor
from dlr_compile._sizes.polynomial import Size, symbols_in

Form = tuple[str, list[Size | str]]
_OPEN = "size"


def branch(
    condition: Tensor,
    then: Callable[[], Sequence[Tensor]],
    otherwise: Callable[[], Sequence[Tensor]],
) -> list[Tensor]:
    """`condition` is a scalar."""
    if condition.known is not None and condition.is_constant:
        return list(then() if condition.known.item() else otherwise())
    blocks = []
    for build in (then, otherwise):
        with building(Block()) as block:
            block.results = list(build())
        blocks.append(block)
    first, second = blocks
    if len(first.results) != len(second.results):
        raise InvalidError("expected both branches to have the same number of outputs")
    forms: list[Form] = []
    for number, (a, b) in enumerate(zip(first.results, second.results, strict=True)):
        if (a.dtype, a.rank) != (b.dtype, b.rank):
            raise UnsupportedError(
                f"output {number} is {a} in one branch and {b} in the other, and a compiled "
                "tensor has one rank; fix the sizes that the condition reads with --dim"
            )
        forms.append(
            (a.dtype, [m if m == n else _OPEN for m, n in zip(a.shape, b.shape, strict=True)])
        )
    results, source, places = measured(forms)
    inputs = [condition, *first.captured(), *second.captured()]
    add_node("if", inputs, results, then=first, otherwise=second)
    measure(results, source, places)
    return results


def repeat(
    initial: Sequence[Tensor], step: Callable[[list[Tensor]], Sequence[Tensor]]
) -> list[Tensor]:
    """Applies `step` for as long as the first of the values, a scalar, is true.

    `step` is built again whenever it turns out to change a dimension.
    """
    forms: list[Form] = [(value.dtype, list(value.shape)) for value in initial]
    while True:
        with building(Block()) as body:
            parameters, source, places = measured(forms)
            body.parameters = list(parameters)
            measure(parameters, source, places)
            body.results = list(step(parameters))
        relaxed = [_relaxed(*pair) for pair in zip(forms, body.results, strict=True)]
        if relaxed == forms:
            break
        forms = relaxed
    results, source, places = measured(forms)
    add_node("loop", [*initial, *body.captured()], results, body=body)
    measure(results, source, places)
    return results


def _relaxed(form: Form, value: Value) -> Form:
    dtype, shape = form
    if (value.dtype, value.rank) != (dtype, len(shape)):
        raise UnsupportedError(
            f"a value that the loop carries has rank {len(shape)} and type {dtype} at first, and "
            f"is then {value}; a compiled tensor has one rank, so give it that from the start"
        )
    return dtype, [
        old if old == new else _OPEN for old, new in zip(shape, value.shape, strict=True)
    ]


def seen_outside(shape: Sequence[Size | None]) -> tuple[Size | None, ...]:
    """With `None` for each size that only the current block knows."""

    def is_own(size: Size) -> bool:
        return any(symbol.source.scope is current_block() for symbol in symbols_in(size))

    return tuple(None if size is None or is_own(size) else size for size in shape)
