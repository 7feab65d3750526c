"""Finds the nodes of a loop's body that give the same result in every step."""

from collections.abc import Iterator
from dataclasses import fields, is_dataclass

import numpy as np

from dlr_compile._ir.dataflow import Dataflow
from dlr_compile._ir.graph import Block, Node, Value
from dlr_compile._ir.operations.arithmetic import Cast
from dlr_compile._ir.operations.control import DefineSizes, If, Loop, MeasureSizes, NewStack
from dlr_compile._ir.operations.layout import Reshape, Transpose
from dlr_compile._ir.operations.quantised import Dequantise, SubtractZeroPoint, Unpack
from dlr_compile._ir.operations.random import RandomKey
from dlr_compile._sizes.polynomial import Expression, symbols_in

# The operations that stay in the body: their symbols belong to it, or their results must be new.
_FIXED_IN_PLACE = DefineSizes | MeasureSizes | If | Loop | NewStack | RandomKey
# The conversions that the kernel of a layer does as it reads, if they are in the same block.
_CONVERSIONS = Dequantise | SubtractZeroPoint | Unpack


def invariant_nodes(body: Block) -> list[Node]:
    """The nodes that can run once, before the first step, in order.

    A requirement on outer sizes is among them, so each node keeps the checks that guard it.
    """
    varying = set(body.parameters)
    invariant = []
    for node in Dataflow(body).nodes:
        if (
            isinstance(node.operation, _FIXED_IN_PLACE)
            or not varying.isdisjoint(node.inputs)
            or _has_sizes_of(body, node)
        ):
            varying.update(node.outputs)
        else:
            invariant.append(node)
    return _without_last_conversions(invariant)


def _has_sizes_of(body: Block, node: Node) -> bool:
    """Whether a node mentions a size that only a step knows."""
    sizes = _expressions_in([node.operation, *node.inputs, *node.outputs])
    return any(symbol.source.scope is body for symbol in symbols_in(*sizes))


def _expressions_in(item: object) -> Iterator[Expression]:
    if isinstance(item, Expression):
        yield item
    elif isinstance(item, list | tuple):
        for part in item:
            yield from _expressions_in(part)
    elif isinstance(item, np.ndarray) and item.dtype == object:
        yield from _expressions_in([*item.flat])
    elif is_dataclass(item):
        yield from _expressions_in([getattr(item, it.name) for it in fields(item)])


def _without_last_conversions(nodes: list[Node]) -> list[Node]:
    """Leaves out the conversions of narrow weights, with their views, that no other node reads."""
    converted: set[Value] = set()
    for node in nodes:
        is_view = isinstance(node.operation, Reshape | Transpose) and node.inputs[0] in converted
        widens = isinstance(node.operation, Cast) and node.inputs[0].is_constant
        if is_view or widens or isinstance(node.operation, _CONVERSIONS):
            converted.update(node.outputs)
    needed: set[Value] = set()
    kept = []
    for node in reversed(nodes):
        if converted.isdisjoint(node.outputs) or not needed.isdisjoint(node.outputs):
            kept.append(node)
            needed.update(node.inputs)
    return kept[::-1]
