"""Which kernel computes a convolution."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from math import prod

import numpy as np

from dlr_compile._ir.graph import Node, Value, is_a
from dlr_compile._ir.operations.arithmetic import HalfFactors
from dlr_compile._ir.operations.images import Conv, ConvTranspose
from dlr_compile._kernels.epilogue import Epilogue, Floats
from dlr_compile._kernels.images.clipped import clipped_convolution
from dlr_compile._kernels.images.convolution import Convolution, ConvolutionKernel, convolution
from dlr_compile._kernels.images.depthwise import Depthwise, depthwise, pack_taps
from dlr_compile._kernels.images.layout import joined, padded
from dlr_compile._kernels.images.transposed import transposed_convolution
from dlr_compile._kernels.product.driver import multiply
from dlr_compile._kernels.product.left import LeftMatrices
from dlr_compile._kernels.product.right import RightMatrices
from dlr_compile._lowering.context import Choice, Context, Declined, Rule
from dlr_compile._lowering.copies import reshaped
from dlr_compile._lowering.generic import is_widening
from dlr_compile._plan.view import View
from dlr_compile._rules.causality import is_causal
from dlr_compile._rules.fusion import Fused, unless_floats
from dlr_compile._rules.image_operands import Windows, is_better_clipped
from dlr_compile._rules.winograd import winograd_kernel
from dlr_compile._sizes.polynomial import is_fixed, product

# The most phases of a transposed convolution. Each has a matrix, even if no tap reaches it.
MOST_PHASES = 1024

_COMPUTED_WEIGHTS = Declined("its weights are no constant")


def _stored_constant(context: Context, weights: Value) -> Floats | None:
    """The elements of constant weights, which may be stored as 16-bit floats."""
    producer = context.flow.producer.get(weights)
    if is_a(producer, HalfFactors):
        # That precision is for speed, which widening the weights in each run would cost.
        return np.asarray(producer.inputs[0].known, "float32")
    if producer and is_widening(producer) and producer.inputs[0].dtype.endswith("float16"):
        weights = producer.inputs[0]
    return weights.known if weights.is_constant else None


@dataclass(frozen=True)
class ConvolutionStage:
    """A convolution with constant weights, and the elementwise nodes after it."""

    node: Node[Conv]
    windows: Windows
    fused: Fused
    # [filters, channels of one group, *taps]
    weights: Floats

    @staticmethod
    def of(context: Context, node: Node[Conv]) -> ConvolutionStage | Declined:
        if declined := unless_floats(node):
            return declined
        weights = _stored_constant(context, node.inputs[1])
        if weights is None:
            return _COMPUTED_WEIGHTS
        fused = Fused.after(context, node, is_image=True)
        return ConvolutionStage(
            node, Windows.of(node.inputs[0], node.operation.axes), fused, weights
        )

    @property
    def is_depthwise(self) -> bool:
        filters, depth = self.node.inputs[1].shape[:2]
        return depth == 1 and self.node.operation.groups == filters != 1

    @property
    def terms(self) -> int:
        """The number of products in each result."""
        return int(self.weights[0].size)

    def layer(self, lanes: int) -> Convolution | Depthwise:
        return self.depthwise(lanes) if self.is_depthwise else self.dense(self.fused.epilogue())

    def dense(self, epilogue: Epilogue) -> Convolution:
        """The layer, with as much of `epilogue` as possible folded into its weights and bias."""
        axes = self.windows.axes
        filters, depth = self.weights.shape[:2]
        taps = (int(axis.taps) for axis in axes)
        ordered = self.weights.reshape(filters, depth, -1).T.reshape(*taps, depth, filters)
        return Convolution(axes, *epilogue.folded_into(ordered), self.node.operation.groups)

    def depthwise(self, lanes: int) -> Depthwise:
        layer = self.dense(self.fused.epilogue())
        taps = pack_taps(layer.weights, layer.bias, lanes)
        return Depthwise(layer.axes, layer.outputs, layer.epilogue, taps)

    def choice(self, context: Context, kernel: ConvolutionKernel) -> Choice:
        def build() -> list[View]:
            parts = self.windows.parts(context)
            layer = self.dense(self.fused.epilogue())
            return self.fused.result(kernel(context.plan, parts, layer))

        return Choice(self.fused.nodes, build)


def _for_constant_weights(
    rule: Callable[[Context, ConvolutionStage], Choice | Declined],
) -> Rule[Conv]:
    """Gives a rule the stage of its node, and declines for it where the node has none."""

    @wraps(rule)
    def for_node(context: Context, node: Node[Conv]) -> Choice | Declined:
        stage = ConvolutionStage.of(context, node)
        return stage if isinstance(stage, Declined) else rule(context, stage)

    return for_node


@_for_constant_weights
def depthwise_convolution(context: Context, stage: ConvolutionStage) -> Choice | Declined:
    if not stage.is_depthwise:
        return Declined("it has not one filter for each channel")

    def build() -> list[View]:
        plan = context.plan
        parts = stage.windows.parts(context)
        layer = stage.depthwise(plan.target.lanes)
        return stage.fused.result(depthwise(plan, "depthwise", joined(plan, parts), layer))

    return Choice(stage.fused.nodes, build)


def winograd_form(context: Context, stage: ConvolutionStage) -> ConvolutionKernel | Declined:
    if is_causal(context, stage.windows):
        return Declined("it is causal, and later samples would change the rounding of its outputs")
    images = stage.windows.image.shape[0]
    return winograd_kernel(context.plan.target, images, stage.dense(Epilogue()))


@_for_constant_weights
def winograd_convolution(context: Context, stage: ConvolutionStage) -> Choice | Declined:
    kernel = winograd_form(context, stage)
    return kernel if isinstance(kernel, Declined) else stage.choice(context, kernel)


@_for_constant_weights
def mostly_padded_convolution(context: Context, stage: ConvolutionStage) -> Choice | Declined:
    """Leaves out the taps that fall on padding."""
    if not is_better_clipped(stage.weights.shape[1], stage.windows.axes):
        return Declined("it has too few channels or taps on padding to repay testing each tap")
    return stage.choice(context, clipped_convolution)


@_for_constant_weights
def direct_convolution(context: Context, stage: ConvolutionStage) -> Choice | Declined:
    return stage.choice(context, convolution)


def convolution_with_computed_weights(context: Context, node: Node[Conv]) -> Choice | Declined:
    """Takes a convolution whose weights are no constant, and packs them in each run."""
    filters, depth, *taps = node.inputs[1].shape
    if declined := unless_floats(node):
        return declined
    if not is_fixed(filters, depth, *taps):
        return Declined("the shape of its weights is open")
    groups = node.operation.groups
    fused = Fused.after(context, node, is_image=True)
    geometry = Windows.of(node.inputs[0], node.operation.axes)

    def build() -> list[View]:
        plan = context.plan
        image = padded(plan, geometry.parts(context), geometry.axes)
        left = LeftMatrices(image, depth, geometry.axes, groups)
        each = int(filters) // groups
        weights = reshaped(plan, context.view(node.inputs[1]), (groups, each, depth, product(taps)))
        matrices = reshaped(
            plan, weights.transposed((0, 3, 2, 1)), (groups, left.depth.count, each)
        )
        right = RightMatrices.of_matrices(plan, matrices, left.rows.count)
        return fused.result(multiply(plan, "conv_matmul", left, right, fused.epilogue()))

    return Choice(fused.nodes, build)


def convolution_by_phases(context: Context, node: Node[ConvTranspose]) -> Choice | Declined:
    """Computes a transposed convolution as an ordinary one for each phase of its stride."""
    geometry = Windows.of(node.inputs[0], node.operation.axes)
    axes = geometry.axes
    if declined := unless_floats(node):
        return declined
    stored = _stored_constant(context, node.inputs[1])
    if stored is None:
        return _COMPUTED_WEIGHTS
    if len(axes) > 3 or not is_fixed(*(axis.before for axis in axes)):
        return Declined("it has more than three axes, or open padding")
    if product(axis.stride for axis in axes) > MOST_PHASES:
        return Declined(f"its strides have more than {MOST_PHASES} phases")
    groups = node.operation.groups
    fused = Fused.after(context, node, is_image=True)

    def build() -> list[View]:
        depth = len(stored) // groups
        taps = [int(axis.taps) for axis in axes]
        ordered = stored.reshape(groups, depth, -1, prod(taps)).transpose(3, 1, 0, 2)
        folded = fused.epilogue().folded_into(ordered.reshape(*taps, depth, -1))
        layer = Convolution(axes, *folded, groups)
        return fused.result(transposed_convolution(context.plan, geometry.parts(context), layer))

    return Choice(fused.nodes, build)
