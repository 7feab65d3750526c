"""Max pooling and resizing."""

import numpy as np

from dlr_compile._schedules.graph.context import Context, Replacement
from dlr_compile._schedules.graph.dataflow import integers, static_shape
from dlr_compile._schedules.graph.formulas import FusedCalls
from dlr_compile._schedules.kernels.depthwise import Depthwise, depthwise
from dlr_compile._schedules.kernels.resize import resize
from dlr_compile._schedules.kernels.rows import contiguous
from dlr_compile._schedules.rules.convolutions import window_axes
from dlr_compile._schedules.rules.layout import channels_last
from dlr_compile._schedules.view import TO_CHANNELS_LAST, Floats, View
from dlr_compile._tvm import relay

COORDINATE_MODES = ("asymmetric", "half_pixel", "pytorch_half_pixel", "align_corners")


def max_pool(context: Context, call: relay.Call) -> Replacement | None:
    if call.attrs.layout != "NCHW" or not static_shape(call.args[0]):
        return None
    fused = FusedCalls.after(context, call, is_image=True)

    def build() -> View:
        image = contiguous(context.view(call.args[0]).transposed(TO_CHANNELS_LAST))
        down, across = window_axes(call, integers(call.attrs.pool_size))
        layer = Depthwise(down, across, image.shape[3], None, fused.epilogue())
        return fused.result(depthwise(image, layer))

    return Replacement(fused.nodes, build)


def resize2d(context: Context, call: relay.Call) -> Replacement | None:
    attrs = call.attrs
    shape = static_shape(call)
    if attrs.layout != "NCHW" or not static_shape(call.args[0]):
        return None
    mode = attrs.coordinate_transformation_mode
    if attrs.method != "linear" or mode not in COORDINATE_MODES or 1 in shape[2:]:
        return channels_last(context, call)
    fused = FusedCalls.after(context, call, is_image=True)

    def build() -> View:
        image = context.view(call.args[0]).transposed(TO_CHANNELS_LAST)
        batch, height, width, channels = image.shape
        rows = image.reshaped((batch, height, width * channels))
        if rows is None or rows.strides[2] != 1:
            image = contiguous(image)
        ys = _coordinates(mode, height, shape[2])
        xs = _coordinates(mode, width, shape[3])
        return fused.result(resize(image, ys, xs, fused.epilogue()))

    return Replacement(fused.nodes, build)


def _coordinates(mode: str, size: int, outputs: int) -> Floats:
    """Where each output lies in the input, in single precision as other runtimes have it."""
    positions = np.arange(outputs, dtype=np.float32)
    half = np.float32(0.5)
    if mode == "align_corners":
        return positions * np.float32((size - 1) / (outputs - 1))
    scale = np.float32(size / outputs)
    return positions * scale if mode == "asymmetric" else (positions + half) * scale - half
