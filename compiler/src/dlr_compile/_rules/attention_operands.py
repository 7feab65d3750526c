"""Finds where the keys and the values of attention lie, so that they need no copy.

Exporters join a cache to the new positions, repeat grouped heads and scale the keys. Each of those
would write the whole cache again for every token.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

from dlr_compile._ir.graph import Node, Value, is_a, number_of
from dlr_compile._ir.operations.arithmetic import Elementwise
from dlr_compile._ir.operations.layout import Broadcast, Concatenate, Reshape, Transpose
from dlr_compile._ir.positions import replaced
from dlr_compile._kernels.attention.operands import Pieces
from dlr_compile._lowering.context import Context
from dlr_compile._plan.view import View
from dlr_compile._sizes.polynomial import Shape

# The most parts of a concatenation that are read where they lie.
_MOST_PIECES = 4


@dataclass(frozen=True)
class _Located:
    """A value as `scale` times the concatenation of some views."""

    views: tuple[View, ...]
    # The axis along which they are joined, counted from the end. With one view it means nothing.
    axis: int = -2
    scale: float = 1.0
    # Whether the value's batch has merged axes that the views keep apart, as strides cannot.
    is_merged: bool = False

    def _shape_of(self, view: View, whole: Shape) -> Shape:
        if len(self.views) == 1:
            return whole
        return replaced(whole, len(whole) + self.axis, view.shape[self.axis])

    def after(self, node: Node) -> _Located | None:
        """The node's result, if it can be described in this way too."""
        shape = node.outputs[0].shape
        if (factor := _factor_of(node)) is not None:
            return replace(self, scale=self.scale * factor)
        if is_a(node, Transpose):
            return self._transposed(node.operation.order)
        if len(self.views) > 1 and (len(shape) < 2 or self.axis < -2):
            return None
        if shape[-2:] != node.inputs[0].shape[-2:]:
            return None
        if is_a(node, Broadcast):
            views = tuple(it.broadcast(self._shape_of(it, shape)) for it in self.views)
            return None if self.is_merged else replace(self, views=views)
        reshaped = [it.reshaped(self._shape_of(it, shape)) for it in self.views]
        if not all(reshaped):
            return replace(self, is_merged=True)
        return replace(self, views=tuple(filter(None, reshaped)), is_merged=False)

    def _transposed(self, order: tuple[int, ...]) -> _Located | None:
        rank = len(order)
        axis = order.index(rank + self.axis) - rank
        if not self.is_merged:
            return replace(self, views=tuple(it.transposed(order) for it in self.views), axis=axis)
        if order != (*range(rank - 2), rank - 1, rank - 2):
            return None
        return replace(self, views=tuple(map(_matrices_transposed, self.views)), axis=axis)


def keys_of(context: Context, transposed: Value, batch: Shape) -> tuple[Pieces, float]:
    """The keys, and the factor that the right operand of the first product has besides."""
    found = _locate(context, transposed, positions_axis=-1)
    return _in_batch(found, tuple(map(_matrices_transposed, found.views)), batch), found.scale


def values_of(context: Context, values: Value, batch: Shape) -> Pieces:
    found = _locate(context, values, positions_axis=-2)
    if found.scale != 1:
        found = _Located((context.stored(values),))
    return _in_batch(found, found.views, batch)


def _in_batch(found: _Located, views: tuple[View, ...], batch: Shape) -> Pieces:
    if found.is_merged:
        return Pieces(views)
    return Pieces(tuple(view.broadcast((*batch, *view.shape[-2:])) for view in views))


def _locate(context: Context, value: Value, positions_axis: int) -> _Located:
    """Follows the value back through the nodes that only move it or scale it."""
    found = _behind(context, value)
    channels_axis = -1 if positions_axis == -2 else -2
    are_alike = len({(it.dtype, it.strides[channels_axis]) for it in found.views}) == 1
    is_usable = found.axis == positions_axis and found.views[0].strides[channels_axis] == 1
    if len(found.views) > 1 and not (are_alike and is_usable):
        return _Located((context.stored(value),))
    return found


def _behind(context: Context, value: Value) -> _Located:
    chain = []
    while (node := context.flow.producer.get(value)) and (operand := _moved_by(context, node)):
        chain.append(node)
        value = operand
    if is_a(node, Concatenate) and len(node.inputs) <= _MOST_PIECES and value.rank >= 2:
        found = _Located(tuple(map(context.stored, node.inputs)), node.operation.axis - value.rank)
    else:
        found = _Located((context.stored(value),))
    for node in reversed(chain):
        found = found.after(node) or _Located((context.stored(node.outputs[0]),))
    return found


def _moved_by(context: Context, node: Node) -> Value | None:
    """The operand that the node only moves or scales, if that has a place in memory."""
    if _factor_of(node) is not None:
        operand = max(node.inputs, key=lambda it: it.rank if number_of(it) is None else -1)
        # A node that a rule has taken may be in one kernel with this one.
        return None if context.flow.producer.get(operand) in context.claimed else operand
    is_move = isinstance(node.operation, Broadcast | Reshape | Transpose)
    return (
        node.inputs[0]
        if is_move and node not in context.claimed and node.inputs[0].rank >= 2
        else None
    )


def _factor_of(node: Node) -> float | None:
    """The number that the node multiplies a tensor by, if that is all that it does."""
    if node.operation != Elementwise("multiply"):
        return None
    for tensor, other in (node.inputs, node.inputs[::-1]):
        if tensor.shape == node.outputs[0].shape and not tensor.is_constant:
            return number_of(other)
    return None


def _matrices_transposed(view: View) -> View:
    rank = len(view.shape)
    return view.transposed((*range(rank - 2), rank - 1, rank - 2))
