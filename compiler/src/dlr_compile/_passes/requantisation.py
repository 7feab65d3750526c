"""Folds the scale of a layer's output into the layer, as the operator QLinearConv has it."""

from dataclasses import dataclass, replace

import numpy as np

from dlr_compile._dtypes import limits
from dlr_compile._ir.graph import Node, Operation, is_a
from dlr_compile._ir.operations.arithmetic import Cast, Elementwise, Matmul
from dlr_compile._ir.operations.images import Conv
from dlr_compile._ir.tensor import Tensor, constant
from dlr_compile._passes.rewriting import Producer, operands

# The limit on a layer's sums, and on its bias. Each gets half of the range of int32.
LARGEST_SUM = 2**30


@dataclass(frozen=True)
class _Layer:
    """A quantised layer's float result: `sums * step + bias`, then clamped by each of `bounds`."""

    sums: Tensor
    step: Tensor
    bias: Tensor | None = None
    bounds: tuple[tuple[str, Tensor], ...] = ()


def divided_by_scale(x: Tensor, scale: Tensor, zero: Tensor, producer: Producer) -> Tensor | None:
    """Builds `x / scale`, for a positive scale, by folding the division into a layer's constants.

    It returns `None` unless `x` is the result of a quantised layer. The quotient is for quantising
    with the zero point `zero`, so it is not clamped where that saturates anyway.
    """
    layer = _layer_of(x, producer)
    if layer is None or not np.isfinite(np.asarray((layer.step / scale).known)).all():
        return None
    whole = layer.bias and _whole_steps(layer.bias, layer.step)
    sums = layer.sums + whole if whole else layer.sums
    result = sums.cast("float32") * (layer.step / scale)
    if layer.bias and not whole:
        result = result + layer.bias / scale
    for function, bound in layer.bounds:
        if not _is_beyond_saturation(function, bound / scale, zero):
            result = result.apply(function, bound / scale)
    return result


def _is_beyond_saturation(function: str, bound: Tensor, zero: Tensor) -> bool:
    if zero.known is None:
        return False
    low, high = limits(zero.dtype)
    quantised = np.rint(np.asarray(bound.known)) + zero.known
    return bool(np.all(quantised <= low if function == "maximum" else quantised >= high))


def _layer_of(x: Tensor, producer: Producer, most_nodes: int = 4) -> _Layer | None:
    node = producer(x, Elementwise)
    if node is None or most_nodes == 0 or len(node.inputs) != 2:
        return None
    first, second = operands(node)
    function = node.operation.function
    if not second.is_constant or first.shape != x.shape or x.dtype != "float32":
        return None
    if function == "multiply":
        sums = _sums_in(producer(first, Cast), producer)
        return None if sums is None else _Layer(sums, second)
    layer = _layer_of(first, producer, most_nodes - 1)
    if layer and function in ("maximum", "minimum"):
        return replace(layer, bounds=(*layer.bounds, (function, second)))
    if layer and function == "add" and not layer.bias and not layer.bounds:
        return replace(layer, bias=second)
    return None


def _sums_in(cast: Node | None, producer: Producer) -> Tensor | None:
    if cast is None:
        return None
    (sums,) = operands(cast)
    node = producer(sums, Operation)
    return sums if sums.dtype == "int32" and (is_a(node, Conv) or is_a(node, Matmul)) else None


def _whole_steps(bias: Tensor, step: Tensor) -> Tensor | None:
    """The bias as an int32 multiple of `step`, if it is one, as a quantiser's biases are."""
    with np.errstate(all="ignore"):
        steps = np.asarray(bias.known, "float64") / np.asarray(step.known)
        whole = np.rint(steps)
        is_whole = (np.abs(steps - whole) <= 1e-6 * np.abs(whole)) & (np.abs(whole) < LARGEST_SUM)
    return constant(whole, "int32") if is_whole.all() else None
