"""The rule for elementwise nodes and reductions that are in no other kernel's epilogue."""

from collections.abc import Callable

from dlr_compile._ir.graph import Node, Value, is_a
from dlr_compile._ir.operations.arithmetic import Elementwise, Reduce
from dlr_compile._ir.operations.layout import Broadcast, Reshape
from dlr_compile._ir.operations.quantised import Quantise
from dlr_compile._kernels.formula import REDUCTIONS, Term, element_of
from dlr_compile._kernels.rows import evaluate_rows
from dlr_compile._kernels.softmax import with_quick_softmax
from dlr_compile._lowering.context import Choice, Context, Declined
from dlr_compile._lowering.copies import reshaped
from dlr_compile._plan.view import View
from dlr_compile._rules.fusion import (
    EMPTY,
    LARGEST_GROUP,
    formula_of,
    grow_group,
    is_vectorised,
    quantisation_of,
    unless_floats,
)
from dlr_compile._sizes.polynomial import Shape


class RowGroup:
    """Nodes whose values have each element of a tensor, or one element for each of its rows.

    A row is what one set of axes spans. The first reduction decides which, unless `axes` does.
    """

    def __init__(self, context: Context, shape: Shape, axes: tuple[int, ...] = ()) -> None:
        self._context = context
        self._shape = shape
        self.axes = axes
        self.full: set[Value] = set()
        self.per_row: set[Value] = set()

    def row_shape(self, shape: Shape) -> Shape:
        """The shape with 1 on the reduced axes, which count from the end."""
        return tuple(1 if n - len(shape) in self.axes else size for n, size in enumerate(shape))

    def accepts(self, node: Node) -> bool:
        """Whether the node can join the group. If so, its result is recorded as a member."""
        joined = None if node in self._context.claimed else self._set_for(node)
        if joined is not None:
            joined.add(node.outputs[0])
        return joined is not None

    def _shape_of(self, value: Value) -> Shape:
        return value.shape

    def _has_every_element(self, shape: Shape) -> bool:
        return shape == self._shape

    def _set_for(self, node: Node) -> set[Value] | None:
        """The set that the node's result would join, `full` or `per_row`, if it can join."""
        if is_a(node, Reduce):
            return self.per_row if self._takes_reduction(node) else None
        if not isinstance(node.operation, Reshape | Broadcast) and not is_vectorised(node):
            return None
        shape = self._shape_of(node.outputs[0])
        rows = [value.shape for value in node.inputs if value in self.per_row]
        full = [self._shape_of(value) for value in node.inputs if value in self.full]
        if is_a(node, Reshape):
            return self.per_row if rows else self.full if self._has_every_element(shape) else None
        if rows and not full and all(each == shape for each in rows):
            return self.per_row
        padded = ((1,) * (len(shape) - len(each)) + each for each in rows)
        fits = all(each == self.row_shape(shape) for each in padded)
        fits = fits and all(each == shape for each in full)
        return self.full if fits and self._has_every_element(shape) else None

    def _takes_reduction(self, node: Node[Reduce]) -> bool:
        (operand,) = node.inputs
        axes = tuple(axis - operand.rank for axis in node.operation.axes)
        is_known = not unless_floats(node) and f"reduce_{node.operation.function}" in REDUCTIONS
        is_full = operand not in self.per_row and self._has_every_element(self._shape_of(operand))
        if not is_known or not is_full:
            return False
        self.axes = self.axes or axes
        return axes == self.axes

    def formula(self, nodes: list[Node], terms: dict[Value, Term]) -> Term:
        return with_quick_softmax(formula_of(self._context.flow, nodes, terms, self._operand))

    def _operand(self, node: Node, operand: Value) -> View:
        view = self._context.stored(operand)
        if is_a(node, Reduce):
            return view
        view = view.broadcast(self._shape_of(node.outputs[0]))
        if node.outputs[0] in self.full:
            return view
        return reshaped(self._context.plan, view, self.row_shape(self._shape)).broadcast(
            self._shape
        )


def fused_rows(context: Context, seed: Node) -> Choice | Declined:
    shape = (seed.inputs if is_a(seed, Reduce) else seed.outputs)[0].shape
    group = RowGroup(context, shape)
    if not group.accepts(seed):
        return unless_floats(seed) or Declined(f"{_function_of(seed)} has no vector form")
    nodes = grow_group(context.flow, seed, group.accepts)[-1]
    # A view is free, and leaves the kernel the choice of its order.
    while isinstance(nodes[-1].operation, Reshape | Broadcast):
        nodes.pop()
    result = nodes[-1].outputs[0]
    if result.dtype != "float32":
        return Declined("its conditions lead to no float32 result within one group")
    nodes = _with_side_branches(context, nodes, group.accepts)
    reduces = any(is_a(node, Reduce) for node in nodes)
    quantiser = context.flow.only_user(result)
    quantisation = None if reduces else quantisation_of(quantiser, Quantise)

    def build() -> list[View]:
        if quantisation:
            formula = quantisation.quantised(group.formula(nodes, {}))
            return [evaluate_rows(context.plan, formula, shape, [], shape, quantisation.dtype)]
        axes = [axis + len(shape) for axis in group.axes] if reduces else []
        stored = shape if result in group.full else group.row_shape(shape)
        computed = evaluate_rows(context.plan, group.formula(nodes, {}), shape, axes, stored)
        return [reshaped(context.plan, computed, result.shape)]

    return Choice([*nodes, quantiser] if quantiser and quantisation else nodes, build)


def quantised_rows(context: Context, node: Node) -> Choice | Declined:
    """Takes a quantisation of floats that no other kernel computes."""
    quantisation = quantisation_of(node, Quantise)
    shape = node.outputs[0].shape
    if quantisation is None:
        return Declined("it has not one constant scale from float32 to bytes")
    if 0 in shape:
        return EMPTY

    def build() -> list[View]:
        formula = quantisation.quantised(element_of(context.stored(node.inputs[0])))
        return [evaluate_rows(context.plan, formula, shape, [], shape, quantisation.dtype)]

    return Choice([node], build)


def _with_side_branches(
    context: Context, nodes: list[Node], accepts: Callable[[Node], bool]
) -> list[Node]:
    """The group with the elementwise nodes that only it uses, and that have no kernel yet."""
    flow = context.flow
    members = list(nodes)
    for member in members:
        for value in member.inputs:
            node = flow.producer.get(value)
            if node is None or node in members or len(members) >= LARGEST_GROUP:
                continue
            is_later = flow.position[node] > flow.position[nodes[0]]
            is_private = value not in flow.results and set(flow.users[value]) <= set(members)
            is_alike = is_a(node, Elementwise) and value.shape == member.outputs[0].shape
            if is_later and is_private and is_alike and accepts(node):
                members.append(node)
    return sorted(members, key=flow.position.__getitem__)


def _function_of(node: Node) -> str:
    if is_a(node, Reduce):
        return f"a reduction by {node.operation.function}"
    return "this power" if node.operation.name == "power" else node.operation.name
