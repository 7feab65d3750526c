"""A camera's frames."""

from dlr_compile._ir.graph import Node
from dlr_compile._ir.operations.frames import ResampleFrames
from dlr_compile._kernels.frames.resample import Taps, resample_frames
from dlr_compile._lowering.context import Choice, Context, Declined
from dlr_compile._plan.view import View


def frames_by_rows(context: Context, node: Node[ResampleFrames]) -> Choice | Declined:
    if node.operation.fitting.width < context.plan.target.lanes:
        return Declined("the network's image is narrower than a vector")

    def build() -> list[View]:
        frames, *tables = map(context.view, node.inputs)
        rows, columns = Taps(*tables[:2]), Taps(*tables[2:])
        dtype = node.outputs[0].dtype
        return [resample_frames(context.plan, node.operation, dtype, frames, rows, columns)]

    return Choice([node], build)
