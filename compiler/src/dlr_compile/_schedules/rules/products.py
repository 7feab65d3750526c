"""Dense layers and batched matrix products."""

from dlr_compile._schedules.graph.context import Context, Replacement
from dlr_compile._schedules.graph.dataflow import operator_name, static_shape
from dlr_compile._schedules.graph.formulas import FusedCalls
from dlr_compile._schedules.kernels.matmul import LeftMatrices, RightMatrices, matmul
from dlr_compile._schedules.view import View
from dlr_compile._tvm import relay


def product(context: Context, call: relay.Call) -> Replacement | None:
    rank = 3 if operator_name(call) == "nn.batch_matmul" else 2
    if any(len(static_shape(operand)) != rank for operand in call.args):
        return None
    is_dense = operator_name(call) == "nn.dense"
    flips = (False, True) if is_dense else (call.attrs.transpose_a, call.attrs.transpose_b)
    batch = static_shape(call)[0] if rank == 3 else 1
    fused = FusedCalls.after(context, call, is_image=False)

    def matrices(side: int) -> View:
        view = context.view(call.args[side])
        view = view.broadcast((batch, *view.shape[-2:]))
        return view.transposed((0, 2, 1)) if flips[side] else view

    def build() -> View:
        left = LeftMatrices.of_matrices(matrices(0))
        second = matrices(1)
        epilogue = fused.epilogue()
        if second.is_constant and second.strides[0] == 0:
            scale, bias, epilogue = epilogue.split_affine(second.shape[2])
            shared = RightMatrices.of_weights(second.array()[:1] * scale, left.rows, bias[None])
            return fused.result(matmul("matmul", left, shared, epilogue))
        return fused.result(
            matmul("matmul", left, RightMatrices.of_matrices(second, left.rows), epilogue)
        )

    return Replacement(fused.nodes, build)
