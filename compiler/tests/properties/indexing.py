"""Generators for the operators that take indexes, or whose sizes come from data."""

import numpy as np
from onnx import TensorProto

from compiler.tests.properties.draw import ANY, NUMBERS, generator


def _tuples(d, outer, lengths):
    columns = [d.indexes(outer, length) for length in lengths]
    return d.tensor([*outer, len(lengths)], values=np.stack(columns, -1))


@generator
def gathers(d):
    shape = d.shape(1, 3)
    axis = d.axis(len(shape))
    own = d.shape(0, 2)
    dtype = d.pick("int64", "int32")
    indexes = d.indexes(own, shape[axis], dtype)
    given = d.tensor(own, values=indexes) if d.flag() else d.constant(indexes, dtype)
    d.node("Gather", d.tensor(shape, d.pick(*ANY)), given, axis=axis)


@generator
def elements(d):
    d.since(11)
    shape = d.shape(1, 3)
    axis = d.axis(len(shape))
    dtype = d.pick(*ANY)
    own = [d.like(size) for size in shape]
    own[axis] = d.size()
    x = d.tensor(shape, dtype)
    indexes = d.tensor(own, values=d.indexes(own, shape[axis], d.pick("int64", "int32")))
    if d.flag():
        d.node("GatherElements", x, indexes, axis=axis)
    else:
        reduction = _reduction(d, dtype)
        d.node("ScatterElements", x, indexes, d.tensor(own, dtype), axis=axis, reduction=reduction)


def _reduction(d, dtype):
    is_reduced = d.opset >= 18 and dtype not in ("bool", "float16")
    return d.pick(None, "add", "mul", "min", "max") if is_reduced else None


@generator
def tuples(d):
    d.since(12)
    batch = d.shape(0, 1)
    indexed = d.shape(1, 2)
    rest = d.shape(0, 1)
    outer = d.shape(0, 2)
    dtype = d.pick(*ANY)
    if d.flag():
        indexes = _tuples(d, [*map(d.like, batch), *outer], indexed)
        d.node("GatherND", d.tensor(batch + indexed + rest, dtype), indexes, batch_dims=len(batch))
    else:
        inputs = (d.tensor(indexed + rest, dtype), _tuples(d, outer, indexed))
        updates = d.tensor([*map(d.like, outer + rest)], dtype)
        d.node("ScatterND", *inputs, updates, reduction=_reduction(d, dtype))


@generator
def largest(d):
    shape = d.shape(1, 3)
    axis = d.axis(len(shape))
    k = d.number(-1, 8) if d.is_odd() else d.number(1, shape[axis])
    x = d.spoilt(
        d.tensor(shape, d.pick("float32", "float32", "float64", "int32", "int64")), has_nan=False
    )
    if d.opset < 10:
        d.node("TopK", x, outputs=2, axis=axis, k=k)
    else:
        order = d.flag() if d.opset >= 11 else None
        d.node("TopK", x, d.argument([k]), outputs=2, axis=axis, largest=order)


@generator
def selections(d):
    d.since(11)
    shape = d.shape(1, 3)
    axis = d.maybe(d.axis(len(shape)))
    x = d.tensor(shape, d.pick("float32", "int64"))
    match d.pick("NonZero", "Compress", "Unique"):
        case "NonZero":
            d.node("GatherND", x, d.node("Transpose", d.node("NonZero", x)))
        case "Compress":
            d.node("Compress", x, d.tensor([d.size()], "bool"), axis=axis)
        case _:
            d.node("Unique", x, outputs=4, axis=axis, sorted=d.flag())


@generator
def one_hots(d):
    d.since(11)
    shape = d.shape(1, 3)
    depth = d.number(-1, 0) if d.is_odd() else d.number(1, 5)
    indexes = d.tensor(shape, d.pick("int64", "float32"))
    values = d.argument([-1, 2], "float32")
    d.node("OneHot", indexes, d.argument(depth), values, axis=d.axis(len(shape) + 1))


@generator
def diagonals(d):
    d.since(14)
    match d.pick("Trilu", "EyeLike", "Det"):
        case "Trilu":
            x = d.tensor(d.shape(2), d.pick("float32", "int64", "bool"))
            d.node("Trilu", x, d.maybe(d.argument(d.number(-6, 6))), upper=d.flag())
        case "EyeLike":
            dtype = d.maybe(TensorProto.INT64)
            d.node("EyeLike", d.tensor(d.shape(2, 2)), k=d.pick(-7, -1, 0, 2), dtype=dtype)
        case _:
            size = d.size()
            d.node("Det", d.tensor([*d.shape(0, 2), size, d.like(size)]))


@generator
def running(d):
    d.since(11)
    shape = d.shape(2)
    if d.flag():
        x = d.tensor(shape, d.pick("float32", "float64", "int32", "int64"))
        d.node("CumSum", x, d.constant(d.axis(len(shape))), exclusive=d.flag(), reverse=d.flag())
    else:
        batch = d.flag()
        count = d.like(shape[batch])
        lengths = d.data.integers(-d.is_odd(), shape[1 - batch] + 1 + d.is_odd(), count)
        inputs = (d.tensor(shape, d.pick(*NUMBERS)), d.tensor([count], values=lengths))
        d.node("ReverseSequence", *inputs, batch_axis=batch, time_axis=1 - batch)


@generator
def losses(d):
    d.since(13)
    batch, classes, *rest = d.shape(2)
    labels = d.data.integers(0, max(classes, 1) + d.is_odd(), [batch, *rest])
    d.node(
        d.pick("NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"),
        d.tensor([batch, classes, *rest]),
        d.tensor([batch, *rest], values=labels),
        d.tensor([classes], values=abs(d.values([classes], "float32")) + 1) if d.flag() else None,
        reduction=d.pick("none", "sum", "mean"),
        ignore_index=d.maybe(1),
    )
