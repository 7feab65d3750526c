"""Pools, which share the kernel of depthwise convolution."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

from dlr_compile._codegen.scalar import Scalar
from dlr_compile._codegen.vector import Vector
from dlr_compile._ir.graph import Node, is_a
from dlr_compile._ir.operations.images import AveragePool, MaxPool, Pool, tap_count
from dlr_compile._kernels.images.depthwise import Depthwise, depthwise
from dlr_compile._kernels.images.layout import joined
from dlr_compile._loops.windows import taps_between
from dlr_compile._lowering.context import Choice, Context, Declined
from dlr_compile._plan.view import View
from dlr_compile._rules.fusion import Fused, unless_floats
from dlr_compile._rules.image_operands import Windows, likely


@dataclass(frozen=True)
class PoolStage:
    """A pool, and the elementwise nodes after it."""

    node: Node[Pool]
    windows: Windows
    fused: Fused

    @staticmethod
    def of(context: Context, node: Node[Pool]) -> PoolStage | Declined:
        windows = Windows.of(node.inputs[0], node.operation.axes)
        if declined := unless_floats(node):
            return declined
        if len(windows.axes) > 2:
            return Declined("its windows move along more than two axes")
        return PoolStage(node, windows, Fused.after(context, node, is_image=True))

    @property
    def terms(self) -> int:
        """The number of inputs of each result."""
        return likely(tap_count(self.windows.axes))

    def layer(self, _lanes: int) -> Depthwise:
        layer = Depthwise(self.windows.axes, self.node.outputs[0].shape[1], self.fused.epilogue())
        if is_a(self.node, MaxPool):
            return replace(layer, combine=Vector.maximum, neutral=-math.inf)
        return replace(layer, divisor=self._counted_taps) if is_a(self.node, AveragePool) else layer

    def _counted_taps(self, *output: Scalar) -> Scalar:
        assert is_a(self.node, AveragePool)
        windows = self.windows
        count = output[0].like(1)
        for axis, origin, position in zip(windows.axes, windows.origins, output, strict=True):
            if origin is not None:
                count = count * taps_between(axis, position, *self.node.operation.counted[origin])
        return count.maximum(1)


def pool_by_rows(context: Context, node: Node[Pool]) -> Choice | Declined:
    stage = PoolStage.of(context, node)
    if isinstance(stage, Declined):
        return stage

    def build() -> list[View]:
        plan = context.plan
        image = joined(plan, stage.windows.parts(context))
        name = f"{node.operation.name}_rows"
        return stage.fused.result(depthwise(plan, name, image, stage.layer(plan.target.lanes)))

    return Choice(stage.fused.nodes, build)
