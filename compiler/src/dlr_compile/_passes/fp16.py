"""Stores weights in half precision. The tensors between layers stay float32."""

from collections.abc import Iterator
from functools import cache, partial

import numpy as np

from dlr_compile._ir.dataflow import Dataflow
from dlr_compile._ir.graph import Block, Node, is_a
from dlr_compile._ir.operations.arithmetic import Cast, HalfFactors, Matmul
from dlr_compile._ir.operations.images import Conv, ConvTranspose
from dlr_compile._ir.tensor import Tensor, result_of
from dlr_compile._passes.layers import Narrow, Narrowing
from dlr_compile._passes.rewriting import copy_of, operands

_LAYERS = (Matmul, Conv, ConvTranspose)
_HALF = np.finfo("float16")


def halving(main: Block, multiplies_halves: bool = False) -> Narrowing:
    widening = HalfFactors() if multiplies_halves else Cast()
    return Narrowing(main, list(_layers_in(main)), partial(_halver, widening))


def overflows(layer: Node) -> bool:
    """Whether a weight is too large for a half."""
    return any(np.abs(np.asarray(it.known)).max() > _HALF.max for it in _weights_of(layer))


def underflows(layer: Node) -> bool:
    """Whether all the weights of some channel are so small that halves would lose their digits.

    That is harmless in a channel that training left unused, and ruinous in one that meets huge
    inputs. Only real inputs can tell the two apart.
    """
    for weights in _weights_of(layer):
        magnitudes = np.abs(np.asarray(weights.known))
        axes = range(weights.rank)
        for channels in axes[-2:] if is_a(layer, Matmul) else axes[:2]:
            largest = magnitudes.max(tuple(axis for axis in axes if axis != channels))
            if ((largest > 0) & (largest < _HALF.smallest_normal)).any():
                return True
    return False


def _layers_in(block: Block) -> Iterator[Node]:
    for node in Dataflow(block).nodes:
        if isinstance(node.operation, _LAYERS) and _weights_of(node):
            yield node
        for inner in node.operation.blocks:
            yield from _layers_in(inner)


def _weights_of(layer: Node) -> list[Tensor]:
    return [it for it in operands(layer) if it.is_constant and it.dtype == "float32" and it.size]


def _halver(widening: Cast) -> Narrow:
    @cache
    def stored(weights: Tensor) -> Tensor:
        # The cast back is built by hand, since `Tensor.cast` would fold it into a float32 constant.
        halves = weights.cast("float16")
        return result_of(widening, [halves], "float32", weights.shape)

    def narrow(layer: Node) -> Tensor:
        weights = _weights_of(layer)
        return copy_of(layer, [stored(it) if it in weights else it for it in operands(layer)])

    return narrow
