"""Calls that only move data: they become views, or run in the layout that their input has."""

from dlr_compile._schedules.graph.context import Context, Replacement
from dlr_compile._schedules.graph.dataflow import integers, static_shape
from dlr_compile._schedules.kernels.rows import as_expression, reshaped
from dlr_compile._schedules.view import TO_CHANNELS_FIRST, TO_CHANNELS_LAST, View, inverse
from dlr_compile._tvm import relay, tvm


def transpose_order(call: relay.Call) -> list[int]:
    rank = len(static_shape(call))
    if not call.attrs.axes:
        return list(reversed(range(rank)))
    return [axis % rank for axis in integers(call.attrs.axes)]


def transpose(context: Context, call: relay.Call) -> Replacement | None:
    return Replacement([call], lambda: context.view(call.args[0]).transposed(transpose_order(call)))


def reshape(context: Context, call: relay.Call) -> Replacement | None:
    if not static_shape(call.args[0]):
        return None
    return Replacement([call], lambda: reshaped(context.view(call.args[0]), static_shape(call)))


def widen(context: Context, call: relay.Call) -> Replacement | None:
    """Kernels convert bytes as they load them."""
    shape = static_shape(call.args[0], "uint8")
    if not shape:
        return None
    return Replacement([call], lambda: View.whole(context.expression(call.args[0]), shape, "uint8"))


def strided_slice(context: Context, call: relay.Call) -> Replacement | None:
    source = static_shape(call.args[0])
    attrs = call.attrs
    steps = integers(attrs.strides or [])
    if not source or attrs.slice_mode != "end" or any(step < 1 for step in steps):
        return None

    def build() -> View:
        view = context.view(call.args[0])
        begins = integers(attrs.begin)
        axes = integers(attrs.axes) if attrs.axes else range(len(begins))
        for index, (axis, begin) in enumerate(zip(axes, begins, strict=True)):
            step = steps[index] if index < len(steps) else 1
            positions = range(source[axis])[begin::step]
            view = view.sliced(axis, positions[: static_shape(call)[axis]])
        return view

    return Replacement([call], build)


def concatenate(context: Context, call: relay.Call) -> Replacement | None:
    (parts,) = call.args
    if not isinstance(parts, relay.Tuple) or not all(static_shape(p) for p in parts.fields):
        return None

    def build() -> View:
        views = [context.view(part) for part in parts.fields]
        shape = static_shape(call)
        order = views[0].memory_order()
        fields = [as_expression(view.transposed(order)) for view in views]
        joined = relay.concatenate(fields, order.index(int(call.attrs.axis) % len(shape)))
        return View.whole(joined, tuple(shape[axis] for axis in order)).transposed(inverse(order))

    return Replacement([call], build)


def channels_last(context: Context, call: relay.Call) -> Replacement | None:
    """Run one of TVM's image operators channels-last, if its input is stored that way."""
    if call.attrs.layout != "NCHW" or not static_shape(call.args[0]):
        return None

    def build() -> View | None:
        image = context.view(call.args[0]).transposed(TO_CHANNELS_LAST)
        if not image.is_contiguous:
            return None
        fields = {str(key): call.attrs[key] for key in call.attrs.keys()}  # noqa: SIM118
        fields |= {key: "NHWC" for key in ("layout", "out_layout") if key in fields}
        attrs = tvm.ir.make_node(call.op.attrs_type_key, **fields)
        shape = tuple(static_shape(call)[axis] for axis in TO_CHANNELS_LAST)
        moved = relay.Call(call.op, [as_expression(image)], attrs)
        return View.whole(moved, shape).transposed(TO_CHANNELS_FIRST)

    return Replacement([call], build)


def reduce_as_stored(context: Context, call: relay.Call) -> Replacement | None:
    """Run one of TVM's reductions in the order that its input is stored in."""
    source = static_shape(call.args[0])
    attrs = call.attrs
    if not source or attrs.exclude or not attrs.axis:
        return None
    axes = {axis % len(source) for axis in integers(attrs.axis)}

    def build() -> View | None:
        view = context.view(call.args[0])
        if view.is_contiguous:
            return None
        order = view.memory_order()
        stored_axes = [position for position, axis in enumerate(order) if axis in axes]
        reduce = getattr(relay, call.op.name)
        reduced = reduce(as_expression(view.transposed(order)), stored_axes, keepdims=True)
        shape = tuple(1 if axis in axes else source[axis] for axis in order)
        return reshaped(View.whole(reduced, shape).transposed(inverse(order)), static_shape(call))

    return Replacement([call], build)
