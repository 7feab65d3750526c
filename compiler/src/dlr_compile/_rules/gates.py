"""The rule for a pointwise convolution of an image whose channels were just multiplied by gates.

A squeeze-and-excite block ends so. Scaling the weights in each run saves a pass over the image.
"""

from dataclasses import replace

from dlr_compile._ir.graph import Node, is_a
from dlr_compile._ir.operations.arithmetic import Elementwise
from dlr_compile._ir.operations.images import Conv
from dlr_compile._kernels.formula import apply, element_of
from dlr_compile._kernels.images.layout import joined
from dlr_compile._kernels.product.driver import multiply
from dlr_compile._kernels.product.left import LeftMatrices
from dlr_compile._kernels.product.right import RightMatrices
from dlr_compile._kernels.rows import evaluate_rows
from dlr_compile._lowering.context import Choice, Context, Declined
from dlr_compile._plan.view import View
from dlr_compile._rules.convolutions import ConvolutionStage
from dlr_compile._rules.fusion import unless_floats
from dlr_compile._rules.image_operands import likely_elements

# The image must have so many times as many elements as the weights, which are then scaled instead.
WORTHWHILE = 4


def gated_convolution(context: Context, node: Node[Elementwise]) -> Choice | Declined:
    (gated,) = node.outputs
    user = context.flow.only_user(gated)
    if node.operation.function != "multiply" or not is_a(user, Conv) or user in context.claimed:
        return Declined("it is no product that only a convolution reads")
    stage = unless_floats(node) or ConvolutionStage.of(context, user)
    if isinstance(stage, Declined):
        return stage
    image, gates = node.inputs if node.inputs[0].shape == gated.shape else node.inputs[::-1]
    one_for_each_channel = (1, stage.weights.shape[1], *[1] * (gated.rank - 2))
    if image.shape != gated.shape or image.shape[0] != 1 or gates.shape != one_for_each_channel:
        return Declined("it does not multiply each channel of a single image by one number")
    if user.operation.groups != 1 or not all(axis.is_pointwise for axis in stage.windows.axes):
        return Declined("the convolution is not dense and pointwise")
    if likely_elements(image) < WORTHWHILE * stage.weights.size:
        return Declined("the image is too small to repay scaling the weights")

    def build() -> list[View]:
        plan = context.plan
        layer = stage.dense(stage.fused.epilogue())
        parts = replace(stage.windows, image=image).parts(context)
        left = LeftMatrices(joined(plan, parts), layer.inputs, layer.axes)
        weights = layer.weights.reshape(1, layer.inputs, layer.outputs)
        right = RightMatrices.of_weights(plan.target, weights, left.rows.count, layer.bias[None])
        # The panels are [1, panel, channel, column].
        shape = right.data.shape
        vector = context.view(gates)
        factors = replace(vector, shape=shape, strides=(0, 0, vector.strides[1], 0))
        formula = apply("multiply", element_of(right.data), element_of(factors))
        right = replace(right, data=evaluate_rows(plan, formula, shape, [], shape))
        return stage.fused.result(multiply(plan, "conv_matmul", left, right, layer.epilogue))

    return Choice([node, *stage.fused.nodes], build)
