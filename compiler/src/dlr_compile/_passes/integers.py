"""Keeps a quantised model in integers, where its nodes go through floats and back.

Layout operations move the quantised integers, products are summed as int32, and a function of one
8-bit value becomes a look-up table.
"""

import numpy as np

from dlr_compile._ir import quantised
from dlr_compile._ir.dataflow import Dataflow
from dlr_compile._ir.dependence import all_nodes
from dlr_compile._ir.graph import Block, Node, Operation, Value, is_a
from dlr_compile._ir.layout import reshape, transpose
from dlr_compile._ir.operations.arithmetic import Elementwise, Matmul
from dlr_compile._ir.operations.images import Conv, MaxPool, Resize
from dlr_compile._ir.operations.indexing import Gather
from dlr_compile._ir.operations.layout import Concatenate, Reshape, Slice, Transpose
from dlr_compile._ir.operations.quantised import Dequantise, Quantise
from dlr_compile._ir.quantised import BYTES
from dlr_compile._ir.tensor import Tensor, constant
from dlr_compile._passes.requantisation import LARGEST_SUM, divided_by_scale
from dlr_compile._passes.rewriting import Rewriter, copy_of, operands
from dlr_compile._passes.tables import tabulate

# The most products of two bytes, less their zero points, whose sum leaves room in int32 for a bias.
_DEEPEST_SUM = LARGEST_SUM // 255**2


def in_integers(block: Block, substitutes: dict[Value, Value]) -> Block:
    """Runs the pass.

    `substitutes` gains the new block's value for each old one that is replaced.
    """
    if not any(is_a(node, Dequantise) for node in all_nodes(block)):
        return block
    rewriter = _Integers(block)
    rewritten = rewriter.run()
    substitutes.update(rewriter.substitutes)
    return rewritten


def _only_moves(node: Node) -> bool:
    """Whether each element of its result is one of its first input's, whatever their type."""
    is_nearest = is_a(node, Resize) and node.operation.mode == "nearest"
    return is_nearest or isinstance(node.operation, Reshape | Transpose | Slice | MaxPool | Gather)


def _is_uniform(node: Node) -> bool:
    """Whether a node that quantises or dequantises has one known, positive scale for bytes."""
    _, scale, zero = node.inputs
    if scale.known is None or scale.rank or zero.rank or zero.dtype not in BYTES:
        return False
    return bool(0 < scale.known < np.inf)


class _Integers(Rewriter):
    def __init__(self, block: Block) -> None:
        super().__init__(block)
        flow = Dataflow(block)
        self._used_once = {value for value in flow.producer if flow.only_user(value)}

    def rewrite_inner(self, block: Block) -> Block:
        return in_integers(block, {})

    def rewrite(self, node: Node) -> Tensor | None:
        if is_a(node, Quantise):
            return self._quantised(*operands(node)) if _is_uniform(node) else None
        if not any(self.producer(value, Dequantise) for value in node.inputs):
            return None
        if _only_moves(node) and (moved := self._moved(node)):
            return moved
        product = self._product(node) if isinstance(node.operation, Conv | Matmul) else None
        result = product or copy_of(node, [self._operand(node, value) for value in operands(node)])
        if node.outputs[0] in self._used_once:
            self._used_once.add(result)
        return result

    def _operand(self, user: Node, value: Tensor) -> Tensor:
        source = self.producer(value, Dequantise)
        if source is None:
            return value
        arrays = [it.known for it in source.inputs if it.known is not None]
        stays_quantised = (
            isinstance(user.operation, Matmul | Gather) or source.operation.block_layout
        )
        if len(arrays) == len(source.inputs) and not stays_quantised:
            # Dequantise now, since the float kernels pack their weights while compiling.
            return constant(quantised.dequantised_array(*arrays)).cast(value.dtype)
        # An elementwise user gets a copy of the node: with a single user, it can be fused.
        return copy_of(source, source.inputs) if is_a(user, Elementwise) else value

    def _moved(self, node: Node) -> Tensor | None:
        source = self.producer(node.inputs[0], Dequantise)
        if source is None or source.operation.block_layout:
            return None
        integers, scale, zero = operands(source)
        if is_a(node, Transpose):
            order = node.operation.order
            integers, scale, zero = (
                transpose(it, order) if it.rank else it for it in (integers, scale, zero)
            )
        elif not _is_uniform(source):
            return None
        elif is_a(node, Reshape) and integers.is_constant:
            integers = reshape(integers, node.outputs[0].shape)
        else:
            integers = copy_of(node, [integers, *node.inputs[1:]], integers.dtype)
        return quantised.dequantise(integers, scale, zero, dtype=node.outputs[0].dtype)

    def _product(self, node: Node) -> Tensor | None:
        left, right = (self.producer(value, Dequantise) for value in node.inputs)
        if left is None or right is None or right.operation.block_layout:
            return None
        x, scale, zero = operands(left)
        weights, scales, zeros = operands(right)
        are_bytes = x.dtype in BYTES and weights.dtype in BYTES and zeros.dtype in BYTES
        if not are_bytes or scale.rank or not weights.is_constant or weights.size == 0:
            return None
        is_conv = is_a(node, Conv)
        channels = weights.shape[0 if is_conv else -1]
        per_channel = (channels, *[1] * (weights.rank - 1)) if is_conv else (1, channels)
        if any(it.shape not in ((), per_channel) for it in (scales, zeros)):
            return None
        if int(weights.size) // int(channels) > _DEEPEST_SUM or not (is_conv or weights.rank == 2):
            return None
        sums = copy_of(
            node,
            [quantised.subtract_zero_point(x, zero), quantised.subtract_zero_point(weights, zeros)],
            "int32",
        )
        step = scale * quantised.along(scales, 1 if is_conv else sums.rank - 1, sums.rank)
        return sums.cast("float32") * step

    def _quantised(self, x: Tensor, scale: Tensor, zero: Tensor) -> Tensor:
        if (joined := self.producer(x, Concatenate)) and x in self._used_once:
            parts = [self._quantised(part, scale, zero) for part in operands(joined)]
            return copy_of(joined, parts, zero.dtype)
        move = self.producer(x, Operation)
        if move and isinstance(move.operation, Reshape | MaxPool) and x in self._used_once:
            return copy_of(move, [self._quantised(operands(move)[0], scale, zero)], zero.dtype)
        if x in self._used_once and (steps := divided_by_scale(x, scale, zero, self.producer)):
            return quantised.quantise(steps, constant(1, "float32"), zero)
        source = self.producer(x, Dequantise)
        result = quantised.quantise(copy_of(source, source.inputs) if source else x, scale, zero)
        node = self.producer(result, Quantise)
        assert node is not None
        if not (found := tabulate(node, self.producer)):
            return result
        integers, table = found
        assert isinstance(integers, Tensor)
        if integers.dtype == zero.dtype and np.array_equal(
            table, quantised.every_byte(integers.dtype)
        ):
            return integers
        return quantised.look_up(integers, table)
