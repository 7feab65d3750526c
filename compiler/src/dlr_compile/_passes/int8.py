"""Post-training quantisation: convolutions and dense layers multiply 8-bit integers.

A layer's input is quantised over the range that calibration saw. Its weights are symmetric, with a
scale for each output channel. The result has the form of a model that arrives quantised.
"""

from collections.abc import Mapping, Sequence
from functools import cache

import numpy as np

from dlr_compile._codegen.target import Feature, Target
from dlr_compile._errors import CompileError
from dlr_compile._ir import quantised
from dlr_compile._ir.dataflow import Dataflow
from dlr_compile._ir.graph import Block, Node, is_a
from dlr_compile._ir.operations.arithmetic import Matmul
from dlr_compile._ir.operations.images import Conv
from dlr_compile._ir.tensor import Tensor, constant
from dlr_compile._passes.layers import Narrow, Narrowing
from dlr_compile._passes.rewriting import copy_of, operands
from dlr_compile._sizes.functions import estimate
from dlr_compile._sizes.polynomial import product

# The lowest and the highest value of a tensor in all calibration samples. It includes 0.
Range = tuple[float, float]

_LARGEST_WEIGHT = 127
_LARGEST_INPUT = 255
# The factor by which a calibrated range is widened. Real inputs go a little past the samples, and
# clipping costs more accuracy than coarser steps do.
_MARGIN = 1.5
# In a large image, a layer must have more than so many products for each value that it converts to
# or from bytes. A thinner one is faster in floats, row by row with its neighbours.
_THINNEST = 32
_THINNEST_WITH_DOT = 16
_FEWEST_PIXELS = 2048
_ZERO = constant(0, "int8")


def calibrated_values(main: Block) -> list[Tensor]:
    """The values whose ranges `quantisation` needs: the inputs of the layers."""
    layers = _layers_in(main)
    if not layers:
        raise CompileError("int8 needs a convolution or a dense layer with constant weights")
    return list(dict.fromkeys(operands(layer)[0] for layer in layers))


def quantisation(main: Block, ranges: Mapping[Tensor, Range]) -> Narrowing:
    layers = _layers_in(main)
    # The ranges are keyed by each layer's result, because rewriting may replace its input.
    by_result = {layer.outputs[0]: ranges[operands(layer)[0]] for layer in layers}

    def quantiser() -> Narrow:
        rounded = cache(_rounded)

        def narrow(layer: Node) -> Tensor:
            x = rounded(operands(layer)[0], *by_result[layer.outputs[0]])
            return copy_of(layer, [x, _rounded_weights(layer)])

        return narrow

    return Narrowing(main, layers, quantiser)


def worthwhile(layers: Sequence[Node], target: Target) -> Sequence[Node]:
    """The layers that are faster in int8 on a target, or all of them if none is."""
    has_dot = target.has(Feature.VNNI) or target.has(Feature.DOTPROD)
    thinnest = _THINNEST_WITH_DOT if has_dot else _THINNEST

    def gains(layer: Node) -> bool:
        if not is_a(layer, Conv):
            return True
        outputs = int(layer.inputs[1].shape[0])
        terms = int(layer.inputs[1].size) // outputs
        pixels = estimate(product(layer.outputs[0].shape[2:]))
        return pixels < _FEWEST_PIXELS or terms * outputs > thinnest * (terms + outputs)

    return [*filter(gains, layers)] or layers


def _layers_in(main: Block) -> list[Node]:
    return [node for node in Dataflow(main).nodes if _is_layer(node)]


def _is_layer(node: Node) -> bool:
    # Depthwise convolutions gain little speed and lose much accuracy.
    is_convolution = is_a(node, Conv) and node.operation.groups == 1
    if not is_convolution and not (is_a(node, Matmul) and node.inputs[1].rank == 2):
        return False
    weights = node.inputs[1]
    if weights.known is None or weights.dtype != "float32" or weights.size == 0:
        return False
    return bool(np.isfinite(weights.known).all())


def _rounded_weights(layer: Node) -> Tensor:
    weights = np.asarray(layer.inputs[1].known)
    summed = tuple(range(1, weights.ndim)) if is_a(layer, Conv) else 0
    scales = _scale_for(np.abs(weights).max(summed, keepdims=True), _LARGEST_WEIGHT)
    integers = quantised.quantised_array(weights, np.asarray(scales.known), np.zeros((), "int8"))
    return quantised.dequantise(constant(integers), scales, _ZERO)


def _rounded(x: Tensor, low: float, high: float) -> Tensor:
    # The margin never makes the span wider than that of a symmetric range around 0.
    span = min((high - low) * _MARGIN, 2 * max(high, -low))
    scale = _scale_for(np.asarray(span), _LARGEST_INPUT)
    zero = constant(round(_LARGEST_INPUT * low / (low - high)) if span else 0, "uint8")
    return quantised.dequantise(quantised.quantise(x, scale, zero), scale, zero)


def _scale_for(spans: np.typing.NDArray[np.floating], steps: int) -> Tensor:
    scales = (spans / steps).astype("float32")
    return constant(np.where(scales > 0, scales, 1 / steps), "float32")
