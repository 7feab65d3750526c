"""Non-maximum suppression, as ONNX defines it."""

from dlr_compile._schedules.graph.context import Context, Replacement
from dlr_compile._schedules.graph.dataflow import scalar_value, static_shape
from dlr_compile._schedules.kernels.rows import contiguous
from dlr_compile._schedules.kernels.suppression import Limits, suppress
from dlr_compile._tvm import relay


def all_class_suppression(context: Context, call: relay.Call) -> Replacement | None:
    boxes, scores = call.args[:2]
    if call.attrs.output_format != "onnx" or not static_shape(boxes) or not static_shape(scores):
        return None
    most, overlap, score = (scalar_value(argument) for argument in call.args[2:])
    if most is None or overlap is None or score is None:
        return None
    # TVM gives these ranges meanings of its own, which its kernel keeps.
    if most < 1 or overlap <= 0 or score < 0:
        return None

    def build() -> relay.Expr:
        corners = contiguous(context.view(boxes))
        ranks = contiguous(context.view(scores))
        indices, count = suppress(corners, ranks, Limits(int(most), overlap, score))
        return relay.Tuple([indices.base, count.base])

    return Replacement([call], build)
