"""Nodes that are defined by Python functions which write their kernels.

A body runs later, when its kernel is written. It must read tensors only through its parameters,
and no variable that it closes over may be assigned again.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from dlr_compile._codegen.scalar import Operand
from dlr_compile._ir.graph import add_node
from dlr_compile._ir.tensor import Tensor, as_sizes, result_of
from dlr_compile._sizes.polynomial import Shape, Size

# The cost of one call of a body, for one that neither loops nor calls a function of libm.
CHEAP = 1


@dataclass(frozen=True)
class Formula:
    """`body(kernel, index, *inputs)` gives one element."""

    body: Callable[..., Operand]
    cost: Size
    # Whether each element of each input is read about once, so that it can be computed on the spot.
    reads_once: bool


@dataclass(frozen=True)
class Script:
    """`body(kernel, index, *inputs, *outputs)` runs for each index of `grid`, perhaps at once."""

    grid: Shape
    body: Callable[..., None]
    cost: Size
    # If it is set, the node's last input is no parameter: the first output starts as that tensor.
    updates: bool
    # Whether it may be changed where it lies, since nothing else will read it.
    in_place: bool


def compute(
    kind: str,
    shape: Sequence[Size],
    dtype: str,
    inputs: Sequence[Tensor],
    body: Callable[..., Operand],
    /,
    cost: Size = CHEAP,
    reads_once: bool = False,
    **attributes: object,
) -> Tensor:
    """`kind` names the kernel. A rule may find the node by it, and read its `attributes`."""
    definition = Formula(body, cost, reads_once)
    return result_of(kind, inputs, dtype, shape, definition=definition, **attributes)


def script(
    kind: str,
    grid: Sequence[Size],
    inputs: Sequence[Tensor],
    outputs: Sequence[tuple[Sequence[Size], str]],
    body: Callable[..., None],
    /,
    cost: Size = CHEAP,
    **attributes: object,
) -> list[Tensor]:
    """Each of `outputs` is a shape and a type. An element that is not written must not be read."""
    results = [Tensor(dtype, as_sizes(shape)) for shape, dtype in outputs]
    definition = Script(as_sizes(grid), body, cost, updates=False, in_place=False)
    add_node(kind, inputs, results, definition=definition, **attributes)
    return results


def update(
    kind: str,
    grid: Sequence[Size],
    inputs: Sequence[Tensor],
    original: Tensor,
    body: Callable[..., None],
    /,
    cost: Size = CHEAP,
    in_place: bool = False,
) -> Tensor:
    """A script whose one output starts as a copy of `original`."""
    definition = Script(as_sizes(grid), body, cost, updates=True, in_place=in_place)
    return result_of(
        kind, [*inputs, original], original.dtype, original.shape, definition=definition
    )
