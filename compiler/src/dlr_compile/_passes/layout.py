"""Takes out the transposes and the padding that exporters put between the layers of an image.

A converter from a channels-last framework surrounds some activations with transposes, and spells
uneven padding as a node of its own. Either would keep a layer from being fused with the next.
"""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from dlr_compile._ir.dataflow import Dataflow
from dlr_compile._ir.graph import Block, Node, Operation, Value, is_a, number_of
from dlr_compile._ir.layout import reshape, transpose
from dlr_compile._ir.operations.arithmetic import Elementwise
from dlr_compile._ir.operations.images import Conv
from dlr_compile._ir.operations.layout import Pad, Transpose
from dlr_compile._ir.operations.quantised import Dequantise, Quantise, SubtractZeroPoint
from dlr_compile._ir.tensor import Tensor, result_of
from dlr_compile._passes.rewriting import Rewriter, copy_of, operands
from dlr_compile._sizes.functions import at_least
from dlr_compile._sizes.polynomial import Size

Order = tuple[int, ...]
# The zeros before and after each axis.
Pads = tuple[tuple[Size, Size], ...]


def with_plain_layout(block: Block, substitutes: dict[Value, Value]) -> Block:
    """Runs the pass. `substitutes` gains the new value for each old one that it replaces."""
    rewriter = _Layout(block)
    rewritten = rewriter.run()
    substitutes.update(rewriter.substitutes)
    return rewritten


class _Layout(Rewriter):
    def __init__(self, block: Block) -> None:
        super().__init__(block)
        # For each value, the orders of the transposes that elementwise nodes and pads lead it to.
        self._transposed_later: dict[Value, set[Order]] = defaultdict(set)
        for node in reversed(Dataflow(block).nodes):
            if is_a(node, Transpose):
                self._transposed_later[node.inputs[0]].add(node.operation.order)
            elif isinstance(node.operation, Elementwise | Pad):
                for value in node.inputs:
                    self._transposed_later[value] |= self._transposed_later[node.outputs[0]]

    def rewrite_inner(self, block: Block) -> Block:
        return with_plain_layout(block, {})

    def rewrite(self, node: Node) -> Tensor | None:
        if is_a(node, Transpose) and self.producer(node.inputs[0], Transpose):
            return self._transposed(operands(node)[0], node.operation.order)
        if is_a(node, Elementwise):
            return self._before_transposes(node)
        return self._with_own_padding(node) if is_a(node, Conv) else None

    def _transposed(self, x: Tensor, order: Order) -> Tensor:
        """The transpose of `x`. If `x` is one already, the two are merged."""
        if earlier := self.producer(x, Transpose):
            return transpose(operands(earlier)[0], [earlier.operation.order[it] for it in order])
        return transpose(x, order)

    def _before_transposes(self, node: Node) -> Tensor | None:
        """Moves an elementwise node before the transposes of its operands, if one undoes them."""
        (result,) = node.outputs
        sources = [self.producer(it, Transpose) for it in node.inputs if not it.is_constant]
        orders = {source.operation.order if source else () for source in sources}
        if len(orders) != 1:
            return None
        (order,) = orders
        back = tuple(map(int, np.argsort(order)))
        if len(order) != result.rank or back not in self._transposed_later[result]:
            return None

        def untransposed(x: Tensor) -> Tensor:
            if x.is_constant and x.size == 1:
                return reshape(x, [])
            return self._transposed(reshape(x, (1,) * (result.rank - x.rank) + x.shape), back)

        inputs = [*map(untransposed, operands(node))]
        shape = [result.shape[axis] for axis in back]
        return transpose(result_of(node.operation, inputs, result.dtype, shape), order)

    def _with_own_padding(self, node: Node[Conv]) -> Tensor | None:
        """Makes the zeros of a `Pad` before a convolution its own padding."""
        image, weights = operands(node)
        found = self._unpadded(image, 0)
        if found is None or set(found[1][:2]) != {(0, 0)}:
            return None
        image, pads = found
        axes = tuple(
            replace(axis, size=size, before=axis.before + before)
            for axis, size, (before, _) in zip(
                node.operation.axes, image.shape[2:], pads[2:], strict=True
            )
        )
        return copy_of(
            replace(node, operation=replace(node.operation, axes=axes)), [image, weights]
        )

    def _unpadded(self, x: Tensor, zero: float) -> tuple[Tensor, Pads] | None:
        """`x` without a border of elements that equal `zero`, and the width of that border."""
        node = self.producer(x, Operation)
        if is_a(node, Pad):
            inner, value = operands(node)
            pads = node.operation.pads
            only_grows = all(at_least(it, 0) == 1 for pair in pads for it in pair)
            return (inner, pads) if only_grows and number_of(value) == zero else None
        if is_a(node, Transpose):
            order = node.operation.order
            found = self._unpadded(operands(node)[0], zero)
            return found and (self._transposed(found[0], order), tuple(found[1][n] for n in order))
        before = _zero_before(node, zero) if node else None
        if node is None or before is None:
            return None
        inner, *parameters = operands(node)
        if (found := self._unpadded(inner, before)) is None:
            return None
        inner, pads = found
        return result_of(node.operation, [inner, *parameters], x.dtype, inner.shape), pads


def _zero_before(node: Node, zero: float) -> float | None:
    """The element that a conversion to or from quantised integers turns into `zero`, if any."""
    if not isinstance(node.operation, Quantise | Dequantise | SubtractZeroPoint):
        return None
    *scales, zero_point = map(number_of, node.inputs[1:])
    if not all(scale and np.isfinite(scale) for scale in scales):
        return None
    if is_a(node, Quantise):
        return 0 if zero_point == zero else None
    return zero_point if zero == 0 else None
