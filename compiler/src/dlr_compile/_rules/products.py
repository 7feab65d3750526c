"""Dense layers and batched matrix products."""

from dlr_compile._ir.graph import Node
from dlr_compile._kernels.matmul import LeftMatrices, matmul
from dlr_compile._kernels.panels import RightMatrices
from dlr_compile._lowering.context import Context, Replacement
from dlr_compile._lowering.view import View
from dlr_compile._rules.fusion import Fused, has_floats


def product(context: Context, node: Node) -> Replacement | None:
    if not has_floats(node):
        return None
    fused = Fused.after(context, node, is_image=False)

    def build() -> list[View]:
        second = context.stored(node.inputs[1])
        left = LeftMatrices.of_view(context.view(node.inputs[0]), len(second.shape) - 2)
        epilogue = fused.epilogue()
        if second.is_constant and len(second.shape) == 2:
            weights, bias, epilogue = epilogue.folded_into(second.array())
            right = RightMatrices.of_weights(weights[None], left.rows.count, bias[None])
        elif second.is_constant:
            matrices = second.array()
            stacked = matrices.reshape(-1, *matrices.shape[-2:])
            right = RightMatrices.of_weights(stacked, left.rows.count)
        else:
            right = RightMatrices.of_matrices(second, left.rows.count)
        return fused.result(matmul("dense", left, right, epilogue))

    return Replacement(fused.nodes, build)
