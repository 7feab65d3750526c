"""Resizing and non-maximum suppression."""

import numpy as np

from dlr_compile._ir.graph import Node
from dlr_compile._kernels.images.layout import has_adjacent_channels
from dlr_compile._kernels.images.resize import Resizing
from dlr_compile._kernels.images.suppression import suppress
from dlr_compile._lowering.context import Context, Replacement
from dlr_compile._lowering.copies import contiguous
from dlr_compile._lowering.view import View
from dlr_compile._rules.fusion import Fused, channels_last


def resize(context: Context, node: Node) -> Replacement | None:
    """Of the last two axes, unless the image lies channel by channel and would need a copy."""
    x = node.inputs[0]
    tables = dict(zip(node.attributes["axes"], node.inputs[1:], strict=True))
    is_nearest = node.attributes["mode"] == "nearest"
    if x.rank != 4 or x.dtype != "float32" or 0 in x.shape + node.outputs[0].shape:
        return None
    unchanged = [x.shape[axis] for axis in (2, 3) if axis not in tables]
    if min(tables) < 2 or (unchanged and not (is_nearest and isinstance(unchanged[0], int))):
        return None
    image = context.stored(x).transposed(channels_last(4))
    if not has_adjacent_channels(image):
        return None
    fused = Fused.after(context, node, is_image=True)

    def table(axis: int) -> View:
        if axis in tables:
            return context.view(tables[axis])
        return View.of_array(np.arange(int(x.shape[axis]), dtype=np.int64))

    def build() -> list[View]:
        resizing = Resizing(image, table(2), table(3), fused.epilogue())
        return fused.result(resizing.nearest() if is_nearest else resizing.linear())

    return Replacement(fused.nodes, build)


def suppression(context: Context, node: Node) -> Replacement | None:
    if any(value.dtype != "float32" or 0 in value.shape for value in node.inputs):
        return None

    def build() -> list[View]:
        boxes, scores, *limits = map(context.view, node.inputs)
        return [suppress(node.origin, node.attributes["most"], boxes, contiguous(scores), limits)]

    return Replacement([node], build)
