"""Convolutions of floats."""

from dlr_compile._ir import windows
from dlr_compile._ir.activations import widened
from dlr_compile._ir.tensor import Tensor
from dlr_compile._operators.call import Call, operator
from dlr_compile._operators.window_attributes import conv_axes, transposed_axes, with_bias


@operator("Conv")
def conv(call: Call) -> Tensor:
    image = call.input()
    weights = call.input(1)
    axes = conv_axes(call, image, weights)
    result = windows.conv(widened(image), widened(weights), axes, call.attribute("group", 1))
    return with_bias(result, call.optional(2)).cast(image.dtype)


@operator("ConvTranspose")
def conv_transpose(call: Call) -> Tensor:
    image = call.input()
    weights = call.input(1)
    axes = transposed_axes(call, image, weights)
    groups = call.attribute("group", 1)
    result = windows.conv_transpose(widened(image), widened(weights), axes, groups)
    return with_bias(result, call.optional(2)).cast(image.dtype)
