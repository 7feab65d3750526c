"""Post-training quantisation: convolutions and dense layers multiply 8-bit integers.

Scales are symmetric: one for a layer's input, from calibration, and one for each output channel
of its weights. Sums are int32, and everything between the layers stays float32.
"""

from collections.abc import Sequence

import numpy as np

from dlr_compile._errors import CompileError
from dlr_compile._formats.cases import Array
from dlr_compile._progress import step
from dlr_compile._recipes.platforms import X86_64, Platform
from dlr_compile._tvm import relay, tvm

_INPUT_LIMIT = 127


def quantise(
    module: tvm.IRModule, platform: Platform, samples: Sequence[Sequence[Array]]
) -> tvm.IRModule:
    module = _simplified(module)
    layers = _quantisable_layers(module["main"])
    if not layers:
        raise CompileError("int8 needs a 2-D convolution or a dense layer with constant weights")
    with step(f"calibrating {len(layers)} layers on {len(samples)} samples"):
        peaks = _input_peaks(module["main"], layers, samples)
    # x86 adds pairs of 8-bit products in 16 bits and saturates, unless weights keep to 7 bits.
    weight_limit = 63 if platform.architecture == "x86_64" else 127
    rewriter = _Rewriter(dict(zip(layers, peaks, strict=True)), weight_limit)
    return tvm.IRModule.from_expr(rewriter.visit(module["main"]))


def _simplified(module: tvm.IRModule) -> tvm.IRModule:
    passes = [relay.transform.FoldConstant(), relay.transform.InferType()]
    return tvm.transform.Sequential(passes)(module)


def _quantisable_layers(main: relay.Function) -> list[relay.Call]:
    layers = []

    def collect(node: relay.Expr) -> None:
        if not (isinstance(node, relay.Call) and isinstance(node.op, tvm.ir.Op)):
            return
        # Depthwise convolutions gain little speed and lose much accuracy.
        is_convolution = node.op.name == "nn.conv2d" and node.attrs.groups == 1
        if is_convolution or node.op.name == "nn.dense":
            weights = node.args[1]
            if isinstance(weights, relay.Constant) and weights.data.dtype == "float32":
                layers.append(node)

    relay.analysis.post_order_visit(main, collect)
    return layers


def _input_peaks(
    main: relay.Function, layers: Sequence[relay.Call], samples: Sequence[Sequence[Array]]
) -> list[float]:
    """The largest magnitude that reaches each layer, over all samples."""
    probes = relay.Tuple([relay.max(relay.abs(layer.args[0])) for layer in layers])
    module = tvm.IRModule.from_expr(relay.Function(main.params, probes))
    machine = tvm.runtime.vm.VirtualMachine(relay.vm.compile(module, X86_64.target), tvm.cpu())
    peaks = np.max([[peak.numpy() for peak in machine.run(*inputs)] for inputs in samples], axis=0)
    if not np.isfinite(peaks).all():
        raise CompileError("expected finite values during calibration, found NaN or infinity")
    return [float(peak) for peak in peaks]


class _Rewriter(relay.ExprMutator):  # type: ignore[misc]
    def __init__(self, peaks: dict[relay.Call, float], weight_limit: int) -> None:
        super().__init__()
        self._peaks = peaks
        self._weight_limit = weight_limit

    def visit_call(self, call: relay.Call) -> relay.Expr:
        if call not in self._peaks:
            return super().visit_call(call)
        input_scale = (self._peaks[call] or 1.0) / _INPUT_LIMIT
        steps = relay.round(self.visit(call.args[0]) * relay.const(1 / input_scale))
        inputs = relay.cast(relay.clip(steps, -_INPUT_LIMIT, _INPUT_LIMIT), "int8")

        weights = call.args[1].data.numpy()
        peaks = np.abs(weights).max(axis=tuple(range(1, weights.ndim)), keepdims=True)
        weight_scales = np.where(peaks > 0, peaks, 1) / self._weight_limit
        sums = _integer_layer(call, inputs, np.round(weights / weight_scales).astype("int8"))
        return relay.cast(sums, "float32") * relay.const(
            (weight_scales[..., 0] * input_scale).astype("float32")
        )


def _integer_layer(layer: relay.Call, inputs: relay.Expr, weights: Array) -> relay.Expr:
    if layer.op.name == "nn.dense":
        return relay.nn.dense(inputs, relay.const(weights), len(weights), out_dtype="int32")
    return relay.nn.conv2d(
        inputs,
        relay.const(weights),
        layer.attrs.strides,
        layer.attrs.padding,
        layer.attrs.dilation,
        channels=len(weights),
        kernel_size=weights.shape[2:],
        out_dtype="int32",
    )
