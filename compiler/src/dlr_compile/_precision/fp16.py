"""Weights in half precision. Arithmetic, and all that lies between layers, stays float32."""

import numpy as np

from dlr_compile._ir.graph import Block, Node
from dlr_compile._ir.tensor import Tensor, result_of
from dlr_compile._precision.rewriting import Rewriter, again, operands

_LAYERS = ("matmul", "conv", "conv_transpose")


def halve(main: Block) -> Block:
    return _Halver(main).run()


class _Halver(Rewriter):
    def __init__(self, block: Block) -> None:
        super().__init__(block)
        self._halved: dict[Tensor, Tensor] = {}

    def rewrite_inner(self, block: Block) -> Block:
        return halve(block)

    def rewrite(self, node: Node) -> Tensor | None:
        if node.kind not in _LAYERS or not any(map(_can_halve, operands(node))):
            return None
        return again(node, [self._stored(it) if _can_halve(it) else it for it in operands(node)])

    def _stored(self, weights: Tensor) -> Tensor:
        if weights not in self._halved:
            # `Tensor.cast` would compute the float32 now.
            self._halved[weights] = result_of(
                "elementwise", [weights.cast("float16")], "float32", weights.shape, function="cast"
            )
        return self._halved[weights]


def _can_halve(weights: Tensor) -> bool:
    """Not if the largest would overflow, or lose precision as a subnormal number."""
    if weights.known is None or weights.dtype != "float32":
        return False
    half = np.finfo("float16")
    return bool(half.smallest_normal <= np.abs(weights.known).max(initial=0) <= half.max)
