"""Generators for the operators that move elements, and for arithmetic on shapes."""

import math

import numpy as np
from onnx import TensorProto, numpy_helper

from compiler.tests.properties.draw import ANY, generator

_ENDS = (2**63 - 1, -(2**63), 2**31 - 1, -(2**31), 10**9)


def _with_axes(d, operator, x, axes):
    if d.opset < 13:
        return d.node(operator, x, axes=axes)
    return d.node(operator, x, d.constant(axes) if axes else None)


@generator
def slices(d):
    shape = d.shape(1)
    axes = d.axes(len(shape), 1)
    x = d.tensor(shape, d.pick(*ANY))

    def bounds():
        return [_ENDS[d.number(0, 4)] if d.number(0, 4) == 0 else d.number(-7, 7) for _ in axes]

    if d.opset < 10:
        d.node("Slice", x, starts=bounds(), ends=bounds(), axes=axes)
        return
    steps = [0 if d.is_odd() else (-3, -1, -1, 1, 1, 2)[d.number(0, 5)] for _ in axes]
    limits = (d.argument(bounds()), d.argument(bounds()))
    d.node("Slice", x, *limits, d.constant(axes), d.argument(steps) if d.flag() else None)


@generator
def reshapes(d):
    shape = d.shape()
    cut = d.form.randint(0, len(shape))
    target = [math.prod(shape[:cut]), *shape[cut:]]
    target[d.form.randrange(len(target))] = d.pick(-1, -1, 0, 1)
    if d.is_odd():
        target[0] = d.number(-2, 3)
    allowzero = d.flag() if d.opset >= 14 else None
    d.node("Reshape", d.tensor(shape, d.pick(*ANY)), d.argument(target), allowzero=allowzero)


@generator
def squeezes(d):
    shape = d.shape(1)
    axes = d.axes(len(shape))
    for axis in axes:
        shape[axis] = d.like(1)
    squeezed = _with_axes(d, "Squeeze", d.tensor(shape, d.pick(*ANY)), axes)
    if axes:
        _with_axes(d, "Unsqueeze", squeezed, d.axes(len(shape) - len(axes) + 1, 1))


@generator
def flattens(d):
    shape = d.shape(1)
    order = d.form.sample(range(len(shape)), len(shape))
    turned = d.node("Transpose", d.tensor(shape, d.pick(*ANY)), perm=d.maybe(order))
    d.node("Flatten", turned, axis=d.pick(d.axis(len(shape)), len(shape), None))


@generator
def concatenations(d):
    shape = d.shape(1)
    axis = d.axis(len(shape))
    dtype = d.pick(*ANY)
    parts = []
    for _ in range(d.pick(1, 2, 3)):
        own = [d.like(size) for size in shape]
        own[axis] = d.size(least=0)
        parts.append(d.tensor(own, dtype))
    d.node("Concat", *parts, axis=axis)


@generator
def splits(d):
    shape = d.shape(1)
    axis = d.axis(len(shape))
    count = d.pick(1, 2, 3)
    cuts = sorted(d.number(0, shape[axis]) for _ in range(count - 1))
    lengths = d.maybe(np.diff([-d.is_odd(), *cuts, shape[axis]]).tolist())
    x = d.tensor(shape, d.pick(*ANY))
    if d.opset < 13:
        d.node("Split", x, outputs=count, axis=axis, split=lengths)
    elif lengths or d.opset < 18:
        d.node("Split", x, lengths and d.argument(lengths), outputs=count, axis=axis)
    else:
        d.node("Split", x, outputs=count, axis=axis, num_outputs=count)


@generator
def repetitions(d):
    d.since(9)
    shape = d.shape()
    counts = [d.number(-1, 0) if d.is_odd() else d.number(1, 3) for _ in shape]
    match d.pick("Tile", "Expand", "ConstantOfShape"):
        case "Tile":
            d.node("Tile", d.tensor(shape, d.pick(*ANY)), d.argument(counts))
        case "Expand":
            target = [*counts[: d.flag()], *(d.pick(1, size) for size in shape)]
            d.node("Expand", d.tensor(d.broadcasting(shape), d.pick(*ANY)), d.argument(target))
        case _:
            value = d.maybe(numpy_helper.from_array(np.ones(1, d.pick(*ANY))))
            d.node("ConstantOfShape", d.tensor([len(shape)], values=np.int64(counts)), value=value)


@generator
def pads(d):
    shape = d.shape(1, 3)
    dtype = d.pick("float32", "int32") if d.opset >= 11 else "float32"
    mode = d.pick("constant", "edge", "reflect", "wrap" if d.opset >= 19 else None)
    amounts = [d.number(-1, 3) if d.is_odd() else d.number(0, 2) for _ in shape * 2]
    x = d.tensor(shape, dtype)
    if d.opset < 11:
        d.node("Pad", x, pads=amounts, mode=mode, value=d.maybe(1.5))
    else:
        d.node("Pad", x, d.argument(amounts), d.maybe(d.constant(3, dtype)), mode=mode)


@generator
def ranges(d):
    d.since(11)
    dtype = d.pick("int64", "int32", "int16", "float32", "float64")
    d.node("Range", *(d.argument(d.values([], dtype) * scale, dtype) for scale in (2, 3, 1)))


@generator
def blocks(d):
    d.since(11)
    block = d.pick(1, 2, 3)
    if d.flag():
        shape = [d.size(), d.like(2 * block * block), d.size(), d.size()]
        d.node("DepthToSpace", d.tensor(shape), blocksize=block, mode=d.pick("DCR", "CRD"))
    else:
        shape = [d.size(), d.size(), d.like(2 * block), d.like(block)]
        d.node("SpaceToDepth", d.tensor(shape), blocksize=block)


@generator
def arithmetic_on_shapes(d):
    """What exporters write for `x.size(0) // 2` and the like, which is worked out in symbols."""
    d.since(13)
    shape = d.shape(2, 3)
    x = d.tensor(shape)
    sizes = d.node("Shape", x)
    values = [d.node("Gather", sizes, d.constant([axis])) for axis in range(len(shape))]
    for _ in range(8):
        a = d.pick(*values[-4:])
        b = d.pick(*values) if d.flag() else d.constant([d.pick(-3, -1, 1, 2, 3, 8)])
        match d.pick("Add", "Sub", "Mul", "Div", "Mod", "Min", "Max", "Where", "Abs", "Floor"):
            case "Where":
                test = d.node(d.pick("Less", "Equal", "GreaterOrEqual"), a, b)
                values.append(d.node("Where", test, d.pick(*values), b))
            case "Abs":
                values.append(d.node(d.pick("Abs", "Neg"), a))
            case "Floor":
                real = d.node("Cast", a, to=TensorProto.FLOAT)
                factor = d.constant(d.pick(0.5, 2, 3, 1.5, 0.7), "float32")
                scaled = d.node(d.pick("Mul", "Div", "Sub"), real, factor)
                rounded = d.node(d.pick("Floor", "Ceil", "Identity"), scaled)
                values.append(d.node("Cast", rounded, to=TensorProto.INT64))
            case "Div" | "Mod" as operator:
                divisor = d.node("Max", b, d.constant([1])) if b in values else b
                fmod = d.flag() if operator == "Mod" else None
                values.append(d.node(operator, a, divisor, fmod=fmod))
            case operator:
                values.append(d.node(operator, a, b))
    d.node("Slice", x, d.pick(*values), values[-1], d.constant([d.axis(len(shape))]))
    d.node("Concat", *values, axis=0)
