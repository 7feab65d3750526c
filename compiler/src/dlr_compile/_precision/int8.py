"""Post-training quantisation: convolutions and dense layers multiply 8-bit integers.

Scales are symmetric: one for a layer's input, from calibration, and one for each output channel
of its weights. The result has the form of a model that arrives quantised.
"""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from dlr_compile._errors import CompileError
from dlr_compile._ir import quantised
from dlr_compile._ir.graph import Block, Node, Value
from dlr_compile._ir.tensor import Tensor, constant
from dlr_compile._lowering.dataflow import Dataflow
from dlr_compile._precision.rewriting import Rewriter, again, operands

# Gives the largest magnitude that each value has in any of the calibration samples.
PeaksOf = Callable[[Sequence[Tensor]], Sequence[float]]

_LARGEST_CODE = 127
_ZERO = constant(0, "int8")


def quantise(main: Block, peaks_of: PeaksOf) -> Block:
    layers = [node for node in Dataflow(main).nodes if _is_layer(node)]
    if not layers:
        raise CompileError("int8 needs a convolution or a dense layer with constant weights")
    inputs = list(dict.fromkeys(operands(layer)[0] for layer in layers))
    peaks = dict(zip(inputs, peaks_of(inputs), strict=True))
    if not np.isfinite(list(peaks.values())).all():
        raise CompileError("expected finite values during calibration, found NaN or infinity")
    return _Quantiser(main, {it.outputs[0]: peaks[operands(it)[0]] for it in layers}).run()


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
    def __init__(self, block: Block, peaks: Mapping[Value, float]) -> None:
        """`peaks` has that of each layer's input, by the layer's output."""
        super().__init__(block)
        self._peaks = peaks
        self._inputs: dict[Tensor, Tensor] = {}

    def rewrite(self, node: Node) -> Tensor | None:
        if node.outputs[0] not in self._peaks:
            return None
        x, weights = operands(node)
        if x not in self._inputs:
            scale = _scale_for(np.asarray(self._peaks[node.outputs[0]]))
            self._inputs[x] = quantised.dequantise(
                quantised.quantise(x, scale, _ZERO), scale, _ZERO
            )
        summed = tuple(range(1, weights.rank)) if node.kind == "conv" else 0
        array = np.asarray(weights.known)
        scales = _scale_for(np.abs(array).max(summed, keepdims=True))
        codes = quantised.quantised_array(array, np.asarray(scales.known), np.zeros((), "int8"))
        return again(node, [self._inputs[x], quantised.dequantise(constant(codes), scales, _ZERO)])


def _scale_for(peaks: np.typing.NDArray[np.floating]) -> Tensor:
    scales = (peaks / _LARGEST_CODE).astype("float32")
    return constant(np.where(scales > 0, scales, 1 / _LARGEST_CODE), "float32")
