"""Copies of views, for when strides are not enough."""

from collections.abc import Sequence

from dlr_compile._codegen.elements import Elements, row_major_strides
from dlr_compile._lowering.kernel import Kernel, Nest
from dlr_compile._lowering.plan import Alias, Buffer
from dlr_compile._lowering.transposition import transposed_copy
from dlr_compile._lowering.view import View, inverse, runs
from dlr_compile._sizes.functions import estimate
from dlr_compile._sizes.polynomial import Shape, Size, product

# A larger constant stays narrow in the model, and each run widens it.
LARGEST_CONVERTED = 4096


def copied(view: View, dtype: str | None = None) -> View:
    """A buffer of the run's own, even of a constant."""
    if turned := transposed_copy(view, dtype or view.dtype):
        return turned
    axes = runs(view.shape, view.strides)
    extents = tuple(size for size, _ in axes)
    kernel = Kernel()
    source = Elements.at(kernel.read(view), extents, tuple(stride for _, stride in axes))
    target = Elements.at(kernel.write(view.shape, dtype or view.dtype), extents)
    nest = Nest(extents, 1)
    with nest.indexes(kernel) as index:
        target[index] = source[index]
    return kernel.finish("copy", nest.tasks, nest.work)[0]


def converted(view: View, dtype: str) -> View:
    """In the same order in memory."""
    if view.is_constant and int(product(view.shape)) <= LARGEST_CONVERTED:
        return View.of_array(view.array().astype(dtype))
    order = view.memory_order()
    return copied(view.transposed(order), dtype).transposed(inverse(order))


def contiguous(view: View) -> View:
    return view if view.is_contiguous else copied(view)


def reshaped(view: View, shape: Shape) -> View:
    """`view` in a new shape, copied only if strides cannot express that."""
    return view.reshaped(shape) or View(copied(view).base, shape, row_major_strides(shape))


def as_buffer(view: View) -> Buffer:
    """The view as a tensor of its own."""
    if not view.is_plain:
        return copied(view).base
    if view.shape == view.base.shape:
        return view.base
    return Alias([view.base], [Buffer(view.dtype, view.shape)]).outputs[0]


def concatenated(parts: Sequence[View], axis: int, shape: Shape) -> View:
    """Stored in the order of the largest part."""
    order = max(parts, key=lambda part: estimate(product(part.shape))).memory_order()
    stored = tuple(shape[axis] for axis in order)
    split = order.index(axis)
    kernel = Kernel()
    target = Elements.at(kernel.write(stored, parts[0].dtype), stored)
    assert target.address is not None
    nest = Nest(stored[:split], product(stored[split:]))
    with nest.indexes(kernel) as outer:
        start: Size = 0
        for part in (part.transposed(order) for part in parts):
            zeros = [0] * (len(shape) - split - 1)
            source = kernel.elements(part)
            assert source.address is not None
            axes = runs(part.shape[split:], part.strides[split:])
            extents = tuple(size for size, _ in axes)
            strides = tuple(stride for _, stride in axes)
            rows = Elements.at(source.address((*outer, 0, *zeros)), extents, strides)
            room = Elements.at(target.address((*outer, start, *zeros)), extents)
            with kernel.loops(extents) as index:
                room[index] = rows[index]
            start = start + part.shape[split]
    return kernel.finish("concatenate", nest.tasks, nest.work)[0].transposed(inverse(order))
