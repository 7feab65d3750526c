"""The rules for products, convolutions, pools and tables of quantised bytes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dlr_compile._ir.graph import Node, Operation, Value, is_a
from dlr_compile._ir.operations.arithmetic import Cast, Elementwise
from dlr_compile._ir.operations.images import Conv, MaxPool
from dlr_compile._ir.operations.layout import Concatenate
from dlr_compile._ir.operations.quantised import LookUp, Quantise, SubtractZeroPoint
from dlr_compile._ir.quantised import BYTES
from dlr_compile._kernels.epilogue import Epilogue
from dlr_compile._kernels.formula import apply, element_of
from dlr_compile._kernels.images.chain import chain as by_rows
from dlr_compile._kernels.images.depthwise import (
    Depthwise,
    depthwise,
    is_exact_in_floats,
)
from dlr_compile._kernels.images.layout import joined
from dlr_compile._kernels.integer import winograd
from dlr_compile._kernels.integer.computed import ComputedWeights
from dlr_compile._kernels.integer.left import QuantisedRows
from dlr_compile._kernels.integer.look_up import Part, looked_up, looked_up_and_joined
from dlr_compile._kernels.integer.max_pool import max_pool
from dlr_compile._kernels.integer.min_max import lowest_and_highest
from dlr_compile._kernels.integer.product import integer_product, product_of_computed
from dlr_compile._kernels.integer.weights import QuantisedWeights
from dlr_compile._kernels.quantisation import Requantisation
from dlr_compile._kernels.rows import evaluate_rows
from dlr_compile._lowering.context import Choice, Context, Declined
from dlr_compile._lowering.copies import copied
from dlr_compile._plan.builder import PlanBuilder
from dlr_compile._plan.view import View, inverse
from dlr_compile._rules.fusion import EMPTY, Fused, channels_last
from dlr_compile._rules.image_operands import Windows


@dataclass(frozen=True)
class _Layer(Fused):
    """A quantised product, and the nodes after it that its kernel computes too."""

    # The int32 that an addition adds to each column.
    bias: NDArray[Any] | None = None
    # A cast to float32, and the elementwise nodes after it.
    floats: Fused | None = None

    @staticmethod
    def of(context: Context, node: Node) -> _Layer:
        is_image = is_a(node, Conv)
        shape = node.outputs[0].shape
        nodes = [node]
        bias = None
        if user := _next_node(context, node, Elementwise("add")):
            axis = 1 - len(shape) if is_image else -1
            if isinstance(count := shape[axis], int):
                bias = _constant_along(user.inputs[1], axis, count)
            if bias is not None:
                nodes.append(user)
        user = _next_node(context, nodes[-1], Cast())
        if user is None or user.outputs[0].dtype != "float32":
            return _Layer(context, nodes, is_image, bias)
        floats = Fused.after(context, user, is_image)
        nodes += floats.nodes
        if (user := _next_node(context, nodes[-1], Quantise(None))) and _is_per_tensor(user):
            nodes.append(user)
        return _Layer(context, nodes, is_image, bias, floats)

    def epilogue(self) -> Epilogue:
        epilogue = self.floats.epilogue() if self.floats else Epilogue(formula=None)
        if is_a(last := self.nodes[-1], Quantise):
            requantisation = Requantisation(*map(self.context.view, last.inputs[1:]))
            epilogue = replace(epilogue, requantisation=requantisation)
        return epilogue if self.bias is None else epilogue.with_bias(self.bias)


def _next_node(context: Context, node: Node, operation: Operation) -> Node | None:
    """The only user of a node's result, if it applies that operation and keeps the shape."""
    result = node.outputs[0]
    user = context.flow.only_user(result)
    if user is None or user in context.claimed or user.inputs[0] is not result:
        return None
    return user if user.operation == operation and user.outputs[0].shape == result.shape else None


def _is_per_tensor(node: Node) -> bool:
    """Whether a node quantises to bytes, with one scale and one zero point."""
    return node.outputs[0].dtype in BYTES and all(it.size == 1 for it in node.inputs[1:])


def _constant_along(value: Value, axis: int, count: int) -> NDArray[Any] | None:
    """A constant as a vector, if it varies along no other axis. `axis` counts from the end."""
    if value.known is None or not value.is_constant:
        return None
    if value.size != (value.shape[axis] if value.rank >= -axis else 1):
        return None
    return np.broadcast_to(value.known.ravel(), count)


def _byte_operands(context: Context, node: Node) -> tuple[Value, ...] | Declined:
    """The left operand's bytes and its zero point, and then those of the right one."""
    left, right = (context.flow.producer.get(value) for value in node.inputs)
    if not is_a(left, SubtractZeroPoint) or not is_a(right, SubtractZeroPoint):
        return Declined("its operands are not both quantised bytes")
    if 0 in (*left.inputs[0].shape, *right.inputs[0].shape):
        return EMPTY
    return (*left.inputs, *right.inputs)


def _operands(
    context: Context, node: Node, axis: int
) -> tuple[Value, Value, NDArray[Any], NDArray[Any]] | Declined:
    """The input and its zero point, and the weights and theirs for each index of `axis`."""
    operands = _byte_operands(context, node)
    if isinstance(operands, Declined):
        return operands
    data, zero_point, weights, zero_points = operands
    if weights.known is None:
        return Declined("its quantised weights are no constant")
    if zero_point.size != 1:
        return Declined("its input has more than one zero point")
    each = _constant_along(zero_points, axis, int(weights.shape[axis]))
    if each is None:
        return Declined("its weights' zero points are no constant for each output channel")
    return data, zero_point, weights.known, each


def _with_adjacent_channels(plan: PlanBuilder, view: View, channels: int) -> View:
    """The view with `channels` adjacent elements on its last axis, copied if they lie apart."""
    step = 1 if channels == 1 else view.strides[-1]
    fixed = replace(view, shape=(*view.shape[:-1], channels), strides=(*view.strides[:-1], step))
    return fixed if step == 1 else copied(plan, fixed)


def integer_dense(context: Context, node: Node) -> Choice | Declined:
    operands = _operands(context, node, -1)
    if isinstance(operands, Declined):
        return operands
    if node.inputs[1].rank != 2:
        return Declined("its weights are a batch of matrices")
    data, zero_point, weights, zero_points = operands
    layer = _Layer.of(context, node)

    def build() -> list[View]:
        plan = context.plan
        rows = _with_adjacent_channels(plan, context.view(data), len(weights))
        left = QuantisedRows(rows, len(weights), zero_point=context.view(zero_point))
        right = QuantisedWeights.of(weights[None], zero_points[None])
        return layer.result(integer_product(plan, "integer_matmul", left, right, layer.epilogue()))

    return Choice(layer.nodes, build)


def integer_product_of_computed(context: Context, node: Node) -> Choice | Declined:
    """Takes a product of bytes whose right operand is packed in each run."""
    operands = _byte_operands(context, node)
    if isinstance(operands, Declined):
        return operands
    data, zero_point, matrices, other_zero_point = operands
    depth, columns = matrices.shape[-2:]
    if zero_point.size != 1 or other_zero_point.size != 1:
        return Declined("an operand has more than one zero point")
    if not isinstance(depth, int):
        return Declined("the length of its sums is open")
    layer = _Layer.of(context, node)

    def build() -> list[View]:
        plan = context.plan
        rows = _with_adjacent_channels(plan, context.view(data), depth)
        zero = context.view(zero_point)
        left = QuantisedRows(rows, depth, batch_axes=matrices.rank - 2, zero_point=zero)
        right = ComputedWeights.of(plan, context.view(matrices), context.view(other_zero_point))
        return layer.result(product_of_computed(plan, left, right, columns, layer.epilogue()))

    return Choice(layer.nodes, build)


def integer_convolution(context: Context, node: Node[Conv]) -> Choice | Declined:
    rank = node.inputs[1].rank
    operands = _operands(context, node, -rank)
    if isinstance(operands, Declined):
        return operands
    data, zero_point, weights, zero_points = operands
    groups = node.operation.groups
    axes = node.operation.axes
    filters, depth = weights.shape[:2]
    layer = _Layer.of(context, node)

    def build() -> list[View]:
        plan = context.plan
        image = context.view(data).transposed(channels_last(rank))
        image = _with_adjacent_channels(plan, image, depth * groups)
        zero = context.view(zero_point)
        epilogue = layer.epilogue()
        rows = weights.transpose(channels_last(rank)).reshape(filters, -1)
        if depth == 1 and groups == filters > 1:
            taps = rows.T.astype("int16") - zero_points
            if is_exact_in_floats(taps):
                windows = Windows.of(data, axes)
                sums = Depthwise.of_bytes(windows.axes, taps, epilogue, plan.target.lanes)
                return layer.result(_depthwise_of_bytes(plan, windows, image, zero, sums))
        left = QuantisedRows(image, depth, axes, groups, zero_point=zero)
        matrices = rows.reshape(groups, filters // groups, -1).transpose(0, 2, 1)
        right = QuantisedWeights.of(matrices, zero_points.reshape(groups, -1))
        if winograd.is_exact_and_faster(plan.target, left, right):
            return layer.result(winograd.convolution(plan, left, right, epilogue))
        return layer.result(integer_product(plan, "integer_conv", left, right, epilogue))

    return Choice(layer.nodes, build)


def _depthwise_of_bytes(
    plan: PlanBuilder, windows: Windows, image: View, zero_point: View, layer: Depthwise
) -> View:
    """Turns each byte into a float once: a few rows at a time, or else the whole image first."""
    name = "integer_depthwise"
    image = windows.on_own_axes(image)
    if windows.can_run_by_rows:
        return by_rows(plan, name, [image], [layer], zero_point)
    zero = View(zero_point.base, (), (), zero_point.offset).broadcast(image.shape)
    formula = apply("subtract", element_of(image), element_of(zero))
    floats = evaluate_rows(plan, formula, image.shape, [], image.shape)
    return depthwise(plan, name, joined(plan, [floats]), layer)


def max_pool_of_bytes(context: Context, node: Node[MaxPool]) -> Choice | Declined:
    (image,) = node.inputs
    channels = image.shape[1]
    if image.dtype not in BYTES or not isinstance(channels, int) or 0 in image.shape:
        return Declined("its image is not bytes with a fixed number of channels")
    order = channels_last(image.rank)

    def build() -> list[View]:
        view = _with_adjacent_channels(
            context.plan, context.view(image).transposed(order), channels
        )
        pooled = max_pool(context.plan, view, node.operation.axes)
        return [pooled.transposed(inverse(order))]

    return Choice([node], build)


def min_max(context: Context, node: Node) -> Choice:
    return Choice([node], lambda: lowest_and_highest(context.plan, context.view(node.inputs[0])))


def table_of_bytes(context: Context, node: Node) -> Choice | Declined:
    """Takes a look-up with those that follow it, and a concatenation that is its only user."""
    if not _is_table(node):
        return Declined("its table does not give bytes")
    flow = context.flow
    chain = [node]
    while (user := flow.only_user(chain[-1].outputs[0])) and _is_table(user):
        chain.append(user)
    if not is_a(user, Concatenate) or user in context.claimed:
        return Choice(
            chain, lambda: [looked_up(context.plan, _part(context, chain, node.inputs[0]))]
        )
    chains = [_tables_before(context, value) for value in user.inputs]

    def build() -> list[View]:
        parts = [_part(context, *pair) for pair in zip(chains, user.inputs, strict=True)]
        return [
            looked_up_and_joined(context.plan, parts, user.operation.axis, user.outputs[0].shape)
        ]

    return Choice([*(it for chain in chains for it in chain), user], build)


def _is_table(node: Node) -> bool:
    result = node.outputs[0] if is_a(node, LookUp) else None
    return result is not None and result.dtype in BYTES and 0 not in result.shape


def _tables_before(context: Context, value: Value) -> list[Node]:
    chain: list[Node] = []
    while context.flow.only_user(value) and (node := context.flow.producer.get(value)):
        if not _is_table(node):
            break
        chain.insert(0, node)
        value = node.inputs[0]
    return chain


def _part(context: Context, chain: Sequence[Node], otherwise: Value) -> Part:
    """The input of a chain of look-ups, with one table for them all. The chain may be empty."""
    if not chain:
        return Part(context.view(otherwise))
    tables = (np.asarray(node.inputs[1].known) for node in chain)
    table = reduce(lambda first, second: second[first.view("uint8")], tables)
    return Part(context.view(chain[0].inputs[0]), table)
