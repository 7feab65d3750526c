"""Dense layers and batched matrix products."""

from dlr_compile._ir.graph import Node
from dlr_compile._kernels.product.driver import multiply
from dlr_compile._kernels.product.left import LeftMatrices
from dlr_compile._kernels.product.right import RightMatrices
from dlr_compile._kernels.product.wide_numbers import DTYPES, wide_product
from dlr_compile._lowering.context import Choice, Context, Declined
from dlr_compile._lowering.copies import copied, reshaped
from dlr_compile._plan.builder import PlanBuilder
from dlr_compile._plan.view import View
from dlr_compile._rules.fusion import EMPTY, Fused, unless_floats
from dlr_compile._sizes.functions import estimate
from dlr_compile._sizes.polynomial import Size

# A left operand is copied if its terms lie so many floats apart that they evict each other, and
# the product has enough columns to repay it.
FAR_APART = 256
FEWEST_COLUMNS_FOR_COPY = 64
# Fewer columns would leave a tile mostly empty, while the plain loop's vectors lie along the sum.
FEWEST_COLUMNS_FOR_TILE = 4


def dense_product(context: Context, node: Node) -> Choice | Declined:
    if declined := unless_floats(node):
        return declined
    fused = Fused.after(context, node, is_image=False)

    def build() -> list[View]:
        plan = context.plan
        second = context.stored(node.inputs[1])
        first = _copied_if_scattered(plan, context.view(node.inputs[0]), second.shape[-1])
        left = LeftMatrices(first, first.shape[-1], batch_axes=len(second.shape) - 2)
        epilogue = fused.epilogue()
        if second.is_constant and len(second.shape) == 2:
            weights, bias, epilogue = epilogue.folded_into(second.array())
            run = len(weights) if first.strides[-1] == 1 else 1
            right = RightMatrices.of_weights(
                plan.target, weights[None], left.rows.count, bias[None], run
            )
        elif second.is_constant:
            matrices = second.array()
            stacked = matrices.reshape(-1, *matrices.shape[-2:])
            right = RightMatrices.of_weights(plan.target, stacked, left.rows.count)
        else:
            packing = context.plan_for(node.inputs[1])
            right = RightMatrices.of_matrices(packing, second, left.rows.count, packing is not plan)
        return fused.result(multiply(plan, "dense", left, right, epilogue))

    return Choice(fused.nodes, build)


def product_of_wide_numbers(context: Context, node: Node) -> Choice | Declined:
    """Takes a product of float64, or of integers of 32 or 64 bits."""
    result = node.outputs[0]
    if result.dtype not in DTYPES:
        return Declined(f"it computes in {result.dtype}, and the kernel in wider numbers")
    if any(0 in it.shape for it in node.inputs):
        return EMPTY
    if estimate(result.shape[-1]) < FEWEST_COLUMNS_FOR_TILE:
        return Declined("it has too few columns to fill a vector")

    def build() -> list[View]:
        plan = context.plan
        left, right = map(context.view, node.inputs)
        if right.strides[-1] != 1:
            right = (
                View.of_array(right.array().copy()) if right.is_constant else copied(plan, right)
            )
        return [reshaped(plan, wide_product(plan, left, right), result.shape)]

    return Choice([node], build)


def _copied_if_scattered(plan: PlanBuilder, left: View, columns: Size) -> View:
    is_scattered = left.shape[-1] != 1 and abs(estimate(left.strides[-1])) >= FAR_APART
    return (
        copied(plan, left)
        if is_scattered and estimate(columns) >= FEWEST_COLUMNS_FOR_COPY
        else left
    )
