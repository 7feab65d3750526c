"""Post-training quantisation: convolutions and dense layers multiply 8-bit integers.

The codes of a layer's input span the range that calibration saw. Its weights are symmetric, with a
scale for each output channel. The result has the form of a model that arrives quantised.
"""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from dlr_compile._errors import CompileError
from dlr_compile._ir import quantised
from dlr_compile._ir.graph import Block, Node, Value
from dlr_compile._ir.tensor import Tensor, constant
from dlr_compile._lowering.dataflow import Dataflow
from dlr_compile._precision.rewriting import Rewriter, again, operands

# The lowest and the highest value of a tensor in all calibration samples. It includes 0.
Range = tuple[float, float]

_LARGEST_WEIGHT = 127
_LARGEST_INPUT = 255
# Other inputs go a little past what the samples reach, and clipping costs more than coarser steps.
_MARGIN = 1.5
_ZERO = constant(0, "int8")


def quantise(main: Block, ranges_of: Callable[[Sequence[Tensor]], Sequence[Range]]) -> Block:
    layers = [node for node in Dataflow(main).nodes if _is_layer(node)]
    if not layers:
        raise CompileError("int8 needs a convolution or a dense layer with constant weights")
    inputs = list(dict.fromkeys(operands(layer)[0] for layer in layers))
    ranges = dict(zip(inputs, ranges_of(inputs), strict=True))
    if not np.isfinite(list(ranges.values())).all():
        raise CompileError("expected finite values during calibration, found NaN or infinity")
    return _Quantiser(main, {it.outputs[0]: ranges[operands(it)[0]] for it in layers}).run()


def _is_layer(node: Node) -> bool:
    # Depthwise convolutions gain little speed and lose much accuracy.
    is_convolution = node.kind == "conv" and node.attributes["groups"] == 1
    if not is_convolution and not (node.kind == "matmul" and node.inputs[1].rank == 2):
        return False
    weights = node.inputs[1]
    if weights.known is None or weights.dtype != "float32" or weights.size == 0:
        return False
    return bool(np.isfinite(weights.known).all())


class _Quantiser(Rewriter):
    def __init__(self, block: Block, ranges: Mapping[Value, Range]) -> None:
        """`ranges` has that of each layer's input, by the layer's output."""
        super().__init__(block)
        self._ranges = ranges
        self._inputs: dict[Tensor, Tensor] = {}

    def rewrite(self, node: Node) -> Tensor | None:
        if node.outputs[0] not in self._ranges:
            return None
        x, weights = operands(node)
        if x not in self._inputs:
            self._inputs[x] = _rounded(x, *self._ranges[node.outputs[0]])
        summed = tuple(range(1, weights.rank)) if node.kind == "conv" else 0
        array = np.asarray(weights.known)
        scales = _scale_for(np.abs(array).max(summed, keepdims=True), _LARGEST_WEIGHT)
        codes = quantised.quantised_array(array, np.asarray(scales.known), np.zeros((), "int8"))
        return again(node, [self._inputs[x], quantised.dequantise(constant(codes), scales, _ZERO)])


def _rounded(x: Tensor, low: float, high: float) -> Tensor:
    # Only a lopsided range has codes to spare for a margin.
    span = min((high - low) * _MARGIN, 2 * max(high, -low))
    scale = _scale_for(np.asarray(span), _LARGEST_INPUT)
    zero = constant(round(_LARGEST_INPUT * low / (low - high)) if span else 0, "uint8")
    return quantised.dequantise(quantised.quantise(x, scale, zero), scale, zero)


def _scale_for(spans: np.typing.NDArray[np.floating], steps: int) -> Tensor:
    scales = (spans / steps).astype("float32")
    return constant(np.where(scales > 0, scales, 1 / steps), "float32")
