"""The rules for layers that the precision `half` lets multiply in float16."""

from dlr_compile._codegen.target import Feature
from dlr_compile._ir.graph import Node, is_a
from dlr_compile._ir.operations.arithmetic import HalfFactors
from dlr_compile._ir.operations.images import Conv
from dlr_compile._kernels.epilogue import Epilogue, Floats
from dlr_compile._kernels.images.layout import padded
from dlr_compile._kernels.product.halves import half_product
from dlr_compile._kernels.product.left import LeftMatrices
from dlr_compile._lowering.context import Choice, Context, Declined
from dlr_compile._plan.view import View
from dlr_compile._rules.convolutions import ConvolutionStage
from dlr_compile._rules.fusion import Fused, unless_floats

# With fewer terms or columns, converting the rows and the sums costs what the products save.
FEWEST_TERMS = 24
FEWEST_COLUMNS = 24


def _half_weights(context: Context, node: Node, columns_axis: int) -> Floats | Declined:
    """The layer's float16 weights, if it may multiply by them as they are, and would gain."""
    source = context.flow.producer.get(node.inputs[1])
    if not is_a(source, HalfFactors) or (weights := source.inputs[0].known) is None:
        return Declined("its recipe does not multiply in float16")
    # Where that is all that a target has, LLVM converts around each operation, with equal results.
    if not context.plan.target.has(Feature.FLOAT16_CONVERSION):
        return Declined("the processor has no float16")
    columns = weights.shape[columns_axis]
    if columns < FEWEST_COLUMNS or weights.size // columns < FEWEST_TERMS:
        return Declined("it is too small to repay converting its rows")
    return unless_floats(node) or weights


def half_dense(context: Context, node: Node) -> Choice | Declined:
    weights = _half_weights(context, node, -1)
    if isinstance(weights, Declined):
        return weights
    if weights.ndim != 2:
        return Declined("its weights are a batch of matrices")
    fused = Fused.after(context, node, is_image=False)

    def build() -> list[View]:
        left = LeftMatrices(context.view(node.inputs[0]), len(weights))
        return fused.result(half_product(context.plan, "dense", left, weights, fused.epilogue()))

    return Choice(fused.nodes, build)


def half_convolution(context: Context, node: Node[Conv]) -> Choice | Declined:
    weights = _half_weights(context, node, 0)
    stage = weights if isinstance(weights, Declined) else ConvolutionStage.of(context, node)
    if isinstance(stage, Declined):
        return stage
    if node.operation.groups != 1:
        return Declined("it has groups")

    def build() -> list[View]:
        plan = context.plan
        layer = stage.dense(Epilogue())
        image = padded(plan, stage.windows.parts(context), layer.axes)
        left = LeftMatrices(image, layer.inputs, layer.axes)
        matrix = layer.weights.reshape(-1, layer.outputs).astype("float16")
        epilogue = stage.fused.epilogue()
        return stage.fused.result(half_product(plan, "conv_matmul", left, matrix, epilogue))

    return Choice(stage.fused.nodes, build)
