"""The minimum and the maximum of a tensor, for dynamic quantisation."""

from collections.abc import Sequence
from functools import partial

from dlr_compile._codegen.entry import Tasks
from dlr_compile._codegen.pointer import Pointer
from dlr_compile._codegen.scalar import Index
from dlr_compile._lowering.copies import contiguous
from dlr_compile._plan.buffer import Buffer
from dlr_compile._plan.builder import PlanBuilder
from dlr_compile._plan.kernel import Kernel
from dlr_compile._plan.view import View
from dlr_compile._sizes.functions import ceil_divide, estimate
from dlr_compile._sizes.polynomial import Size, product

_SIGN_BIT = 1 << 31
# The number of floats that one task searches, and the fewest tasks that repay a second call.
_PIECE = 8192
_FEWEST_PIECES = 4


def lowest_and_highest(plan: PlanBuilder, floats: View) -> list[View]:
    """Plans the lowest and the highest of a tensor's elements and 0."""
    source = contiguous(plan, floats.transposed(floats.memory_order()))
    count = product(source.shape)
    if estimate(count) >= _FEWEST_PIECES * _PIECE:
        shape = (ceil_divide(count, _PIECE), 2)
        emit = partial(_emit_pieces, source)
        source = plan.call("min_max_pieces", emit, [source], shape, is_auto_vectorised=True)
    outputs = [Buffer("float32", ()), Buffer("float32", ())]
    emit = partial(_emit_whole, source)
    return plan.call_into("min_max", emit, [source], outputs, is_auto_vectorised=True)


def _emit_pieces(floats: View, kernel: Kernel) -> Tasks:
    count = product(floats.shape)
    first = kernel.task * _PIECE
    ends = [kernel.output + (2 * kernel.task + end) for end in range(2)]
    _search(kernel, kernel.read(floats) + first, (count - first).minimum(_PIECE), ends)
    return Tasks(ceil_divide(count, _PIECE), _work(kernel, count))


def _emit_whole(floats: View, kernel: Kernel) -> Tasks:
    count = product(floats.shape)
    _search(kernel, kernel.read(floats), count, kernel.outputs)
    return Tasks(1, _work(kernel, count))


def _work(kernel: Kernel, count: Size) -> Size:
    return 2 * ceil_divide(count, kernel.lanes)


def _search(kernel: Kernel, start: Pointer, count: Index, outputs: Sequence[Pointer]) -> None:
    """Compares the floats' bits, since LLVM vectorises no maximum of floats.

    The largest as int32 are those of the highest float, and the largest as uint32 of the lowest.
    """
    ends = [kernel.variable(_SIGN_BIT, "uint32"), kernel.variable(0, "int32")]
    with kernel.loop(0, count) as index:
        value = (start + index).get()
        for end in ends:
            end.set(end.get().maximum(value.reinterpret(end.dtype)))
    for output, end in zip(outputs, ends, strict=True):
        output.set(end.get().reinterpret("float32"))
