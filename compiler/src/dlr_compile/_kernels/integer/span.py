"""The range of a tensor, for dynamic quantisation."""

from dlr_compile._lowering.copies import contiguous
from dlr_compile._lowering.kernel import Kernel
from dlr_compile._lowering.view import View
from dlr_compile._sizes.polynomial import product

_SIGN_BIT = 1 << 31


def lowest_and_highest(floats: View) -> list[View]:
    """Of its elements and 0.

    LLVM vectorises no maximum of floats. Of their bits, the largest as int32 are those of the
    highest float, and the largest as uint32 are those of the lowest.
    """
    kernel = Kernel()
    start = kernel.read(contiguous(floats.transposed(floats.memory_order())))
    ends = [kernel.variable(_SIGN_BIT, "uint32"), kernel.variable(0, "int32")]
    count = product(floats.shape)
    with kernel.loop(0, count) as index:
        value = (start + index).get()
        for end in ends:
            end.set(end.get().maximum(value.reinterpret(end.dtype)))
    for end in ends:
        kernel.write(()).set(end.get().reinterpret("float32"))
    return kernel.finish("span", 1, count)
