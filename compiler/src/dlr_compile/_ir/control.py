"""Branches and loops. A dimension that differs between their paths becomes a new symbol."""

from collections.abc import Callable, Sequence

from dlr_compile._ir.graph import (
    Block,
    UnsupportedError,
    Value,
    add_node,
    building,
    current_block,
)
from dlr_compile._ir.invariants import invariant_nodes
from dlr_compile._ir.operations.control import If, Loop
from dlr_compile._ir.symbols import measure, measured
from dlr_compile._ir.tensor import Tensor
from dlr_compile._sizes.polynomial import Size, symbols_in

# An element type and a shape, in which a string marks a dimension that needs a new symbol.
Form = tuple[str, list[Size | str]]
_OPEN = "size"


def branch(
    condition: Tensor,
    then: Callable[[], Sequence[Tensor]],
    otherwise: Callable[[], Sequence[Tensor]],
) -> list[Tensor]:
    """Builds an if-else on the scalar `condition`. A constant one builds only the branch taken."""
    if condition.known is not None and condition.is_constant:
        return list(then() if condition.known.item() else otherwise())
    blocks = []
    for build in (then, otherwise):
        with building(Block()) as block:
            block.results = list(build())
        blocks.append(block)
    return join(condition, *blocks)


def join(condition: Tensor, first: Block, second: Block) -> list[Tensor]:
    """The results of the first block if `condition` is set, and otherwise those of the second."""
    forms: list[Form] = []
    for a, b in zip(first.results, second.results, strict=True):
        assert (a.dtype, a.rank) == (b.dtype, b.rank)
        forms.append(
            (a.dtype, [m if m == n else _OPEN for m, n in zip(a.shape, b.shape, strict=True)])
        )
    results, source, places = measured(forms)
    inputs = [condition, *first.captured(), *second.captured()]
    add_node(If(first, second), inputs, results)
    measure(results, source, places)
    # A value that both branches return unchanged is used directly, so a constant stays constant.
    both = zip(first.results, second.results, results, strict=True)
    return [a if a is b and isinstance(a, Tensor) else result for a, b, result in both]


def repeat(
    initial: Sequence[Tensor], step: Callable[[list[Tensor]], Sequence[Tensor]]
) -> list[Tensor]:
    """Applies `step` for as long as the first of the values, a scalar, is true.

    `step` is built again whenever it turns out to change a dimension, or to hand a value on
    unchanged. It then reads that value from outside the loop, so a weight is still a constant.
    What it computes from such values alone is moved before the loop.
    """
    # The values that the loop carries, by their positions in `initial`.
    forms: dict[int, Form] = {n: (it.dtype, list(it.shape)) for n, it in enumerate(initial)}

    def with_invariants(carried: Sequence[Tensor]) -> list[Tensor]:
        by_position = dict(zip(forms, carried, strict=True))
        return [by_position.get(position, value) for position, value in enumerate(initial)]

    while True:
        with building(Block()) as body:
            parameters, source, places = measured([*forms.values()])
            body.parameters = list(parameters)
            measure(parameters, source, places)
            before = with_invariants(parameters)
            after = step(before)
            body.results = [after[position] for position in forms]
        changing = {
            position: _relaxed(form, after[position])
            for position, form in forms.items()
            if position == 0 or after[position] not in (before[position], initial[position])
        }
        if changing == forms:
            break
        forms = changing
    carried = [initial[position] for position in forms]
    hoisted = invariant_nodes(body)
    moved = set(hoisted)
    body.nodes = [node for node in body.nodes if node not in moved]

    def run() -> list[Tensor]:
        current_block().nodes += hoisted
        results, source, places = measured([*forms.values()])
        add_node(Loop(body), [*carried, *body.captured()], results)
        measure(results, source, places)
        return results

    # The hoisted nodes may fail, which a loop of no steps must not.
    return with_invariants(branch(initial[0], run, lambda: carried) if hoisted else run())


def _relaxed(form: Form, value: Value) -> Form:
    """Marks as open each dimension of `form` that differs in `value`."""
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
    """The shape as an enclosing block sees it: `None` for each size that only this block knows."""

    def is_own(size: Size) -> bool:
        return any(symbol.source.scope is current_block() for symbol in symbols_in(size))

    return tuple(None if size is None or is_own(size) else size for size in shape)
