"""Which kernel computes a convolution."""

from tvm import relay

from models.schedules.graph.context import Context, Replacement
from models.schedules.graph.dataflow import integers, static_shape
from models.schedules.graph.formulas import Fused
from models.schedules.kernels.convolution import convolution
from models.schedules.kernels.depthwise import Depthwise, depthwise, pack_taps
from models.schedules.kernels.rows import contiguous
from models.schedules.kernels.window import Axis
from models.schedules.kernels.winograd.layer import winograd, winograd_pays
from models.schedules.view import TO_CHANNELS_LAST, Shape, View


def window_axes(call: relay.Call, taps: Shape) -> tuple[Axis, Axis]:
    attrs, source, result = call.attrs, static_shape(call.args[0]), static_shape(call)
    strides, dilation, padding = map(integers, (attrs.strides, attrs.dilation, attrs.padding))
    down, across = (
        Axis(
            source[2 + i],
            taps[i],
            strides[i],
            dilation[i],
            padding[i % len(padding)],
            result[2 + i],
        )
        for i in range(2)
    )
    return down, across


def conv2d(context: Context, call: relay.Call) -> Replacement | None:
    data, weights = call.args
    layouts = (call.attrs.data_layout, call.attrs.kernel_layout, call.attrs.out_layout or "NCHW")
    if layouts != ("NCHW", "OIHW", "NCHW") or not isinstance(weights, relay.Constant):
        return None
    if not static_shape(data) or not static_shape(weights):
        return None
    fused = Fused.after(context, call, is_image=True)

    def build() -> View:
        image = contiguous(context.view(data).transposed(TO_CHANNELS_LAST))
        channels = static_shape(call)[1]
        scale, bias, epilogue = fused.epilogue().split_affine(channels)
        array = weights.data.numpy().reshape(channels, -1, *static_shape(weights)[2:])
        array = array * scale[:, None, None, None]
        down, across = window_axes(call, array.shape[2:])
        if call.attrs.groups == channels == image.shape[3]:
            layer = Depthwise(down, across, channels, pack_taps(array, bias), epilogue)
            return fused.result(depthwise(image, layer))
        if call.attrs.groups == 1 and winograd_pays(image.shape[0], down, across, *array.shape[:2]):
            return fused.result(winograd(image, down, across, array, bias, epilogue))
        return fused.result(convolution(image, down, across, array, bias, epilogue))

    return Replacement(fused.nodes, build)
