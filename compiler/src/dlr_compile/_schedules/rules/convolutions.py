"""Which kernel computes a convolution."""

from collections.abc import Callable
from math import prod

from dlr_compile._schedules.cpu import LANES
from dlr_compile._schedules.graph.context import Context, Replacement
from dlr_compile._schedules.graph.dataflow import integers, operator_name, static_shape
from dlr_compile._schedules.graph.formulas import FusedCalls
from dlr_compile._schedules.kernels.chain import chain
from dlr_compile._schedules.kernels.convolution import Convolution, convolution
from dlr_compile._schedules.kernels.depthwise import Depthwise, depthwise, pack_taps
from dlr_compile._schedules.kernels.rows import contiguous
from dlr_compile._schedules.kernels.window import Axis
from dlr_compile._schedules.kernels.winograd.layer import winograd, winograd_pays
from dlr_compile._schedules.view import TO_CHANNELS_LAST, Shape, View
from dlr_compile._tvm import relay

# In floats. Smaller images stay cached anyway; heavier weights would be read again for each row.
SMALLEST_CHAINED = 32768
HEAVIEST_CHAINED = 16384


def window_axes(call: relay.Call, taps: Shape) -> tuple[Axis, Axis]:
    attrs = call.attrs
    source = static_shape(call.args[0])
    result = static_shape(call)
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
    if not _is_supported(call):
        return None
    stages = _stages_from(context, call)

    def build() -> View:
        image = contiguous(context.view(call.args[0]).transposed(TO_CHANNELS_LAST))
        layers = [_layer(stage) for stage in stages]
        computed = chain(image, layers) if len(layers) > 1 else _alone(image, layers[0])
        return stages[-1].result(computed)

    return Replacement([node for stage in stages for node in stage.nodes], build)


def _is_supported(node: relay.Expr) -> bool:
    if operator_name(node) != "nn.conv2d" or not isinstance(node.args[1], relay.Constant):
        return False
    layouts = (node.attrs.data_layout, node.attrs.kernel_layout, node.attrs.out_layout or "NCHW")
    if layouts != ("NCHW", "OIHW", "NCHW") or min(integers(node.attrs.padding)) < 0:
        return False
    if not all(static_shape(tensor) for tensor in (node, *node.args)):
        return False
    # Vectors run along the outputs of one group, so narrow groups would leave most lanes idle.
    groups = int(node.attrs.groups)
    return groups == 1 or _is_depthwise(node) or static_shape(node)[1] // groups >= LANES // 2


def _is_depthwise(call: relay.Call) -> bool:
    return bool(call.attrs.groups == static_shape(call)[1] == static_shape(call.args[0])[1])


def _axes(call: relay.Call) -> tuple[Axis, Axis]:
    return window_axes(call, static_shape(call.args[1])[2:])


def _layer(stage: FusedCalls) -> Convolution | Depthwise:
    call = stage.nodes[0]
    channels = static_shape(call)[1]
    scale, bias, epilogue = stage.epilogue().split_affine(channels)
    weights = call.args[1].data.numpy()
    weights = weights.reshape(channels, -1, *weights.shape[2:]) * scale[:, None, None, None]
    if _is_depthwise(call):
        return Depthwise(*_axes(call), channels, pack_taps(weights, bias), epilogue)
    return Convolution(*_axes(call), weights, bias, epilogue)


def _alone(image: View, layer: Convolution | Depthwise) -> View:
    if isinstance(layer, Depthwise):
        return depthwise(image, layer)
    outputs, inputs = layer.weights.shape[:2]
    is_dense = inputs == image.shape[3]
    if is_dense and winograd_pays(image.shape[0], layer.down, layer.across, inputs, outputs):
        return winograd(image, layer)
    return convolution(image, layer)


def _stages_from(context: Context, call: relay.Call) -> list[FusedCalls]:
    """`call` alone, or a chain around a depthwise convolution that passes large images on."""
    stages = [FusedCalls.after(context, call, is_image=True)]

    def extend(accepts: Callable[[relay.Call], bool]) -> bool:
        last = stages[-1].nodes[-1]
        user = context.flow.only_user(last)
        if user is None or user in context.claimed or not _is_supported(user):
            return False
        if prod(static_shape(last)) < SMALLEST_CHAINED or not accepts(user):
            return False
        stages.append(FusedCalls.after(context, user, is_image=True))
        return True

    if _is_depthwise(call) or (_is_light(call) and extend(_is_depthwise)):
        extend(lambda user: _is_light(user) and all(axis.is_pointwise for axis in _axes(user)))
    return stages


def _is_light(call: relay.Call) -> bool:
    """Whether the weights of a dense convolution can stay cached from one row to the next."""
    is_dense = call.attrs.groups == 1 and not _is_depthwise(call)
    return is_dense and prod(static_shape(call.args[1])) <= HEAVIEST_CHAINED
