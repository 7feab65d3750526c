"""Generators for the operators that compute."""

import numpy as np
from onnx import helper

from compiler.tests.properties.draw import ANY, FLOATS, INTEGERS, NUMBERS, generator

_UNARY = (
    *("Abs", "Neg", "Sign", "Ceil", "Floor", "Round", "Reciprocal", "Sqrt", "Exp", "Log", "Erf"),
    *("Relu", "Sigmoid", "Tanh", "Softplus", "Softsign", "Elu", "Selu", "Celu", "LeakyRelu"),
    *("HardSigmoid", "HardSwish", "Mish", "Gelu", "ThresholdedRelu", "Shrink", "Dropout"),
)
_BINARY = (
    *("Add", "Sub", "Mul", "Min", "Max", "Sum", "Mean", "PRelu"),
    *("Equal", "Less", "Greater", "LessOrEqual", "BitwiseAnd", "BitwiseXor"),
)
_REDUCTIONS = ("Sum", "Mean", "Max", "Min", "Prod", "L1", "L2", "SumSquare", "LogSumExp")


def _pair(d, dtype):
    shape = d.shape()
    return [d.spoilt(d.tensor(d.broadcasting(shape), dtype)) for _ in range(2)]


def _odd_floats(d, shape, dtype, has_nan=True):
    """For operators in which an integer that overflows has no defined value."""
    x = d.tensor(shape, dtype)
    return d.spoilt(x, has_nan) if "float" in dtype else x


@generator
def functions(d):
    x = d.spoilt(d.tensor(d.shape(), d.pick(*FLOATS)))
    d.since(d.pick(7, 20))
    d.node(d.pick(*_UNARY), x)


@generator
def pairs(d):
    d.since(d.pick(7, 18))
    d.node(d.pick(*_BINARY), *_pair(d, d.pick(*NUMBERS)))


@generator
def divisions(d):
    d.since(14)
    dtype = d.pick(*INTEGERS, "float32")
    operands = _pair(d, dtype)
    if not d.is_odd():
        d.inputs[operands[1]][d.inputs[operands[1]] == 0] = 5
    operator = d.pick("Div", "Mod")
    fmod = int(dtype == "float32") or d.flag()
    d.node(operator, *operands, fmod=fmod if operator == "Mod" else None)


@generator
def powers(d):
    d.since(12)
    shape = d.shape()
    dtype = d.pick("float32", "float64", "int32", "int64")
    kind = d.pick("float32", "int64") if "float" in dtype else "int64"
    exponent = d.values([], kind) if "float" in dtype else d.number(0, 5)
    d.node("Pow", _odd_floats(d, shape, dtype), d.argument(exponent, kind))


@generator
def choices(d):
    d.since(9)
    shape = d.shape()
    dtype = d.pick(*NUMBERS)
    d.node("Where", *(d.tensor(d.broadcasting(shape), it) for it in ("bool", dtype, dtype)))


@generator
def clips(d):
    dtype = d.pick(*NUMBERS) if d.opset >= 12 else "float32"
    x = d.spoilt(d.tensor(d.shape(), dtype))
    if d.opset < 11:
        d.node("Clip", x, min=d.maybe(d.pick(-0.5, 1.0)), max=d.maybe(0.5))
    else:
        d.node("Clip", x, *(d.maybe(d.argument(d.values([], dtype), dtype)) for _ in range(2)))


@generator
def casts(d):
    shape = d.shape()
    source = d.pick(*ANY)
    target = d.pick(*ANY)
    values = d.values(shape, source)
    # A negative float has no defined value as an unsigned integer.
    values = np.asarray(abs(values)) if "float" in source and target == "uint8" else values
    code = helper.np_dtype_to_tensor_dtype(np.dtype(target))
    d.node("Cast", d.tensor(shape, values=values), to=code)


@generator
def reductions(d):
    shape = d.shape()
    axes = d.axes(len(shape))
    kind = d.pick(*_REDUCTIONS)
    integers = ["int32"] * (kind not in ("Prod", "LogSumExp"))
    dtype = d.pick("float32", "float32", "float64", *integers)
    # Whether onnxruntime takes a NaN for an extreme depends on where it lies.
    x = _odd_floats(d, shape, dtype, has_nan=kind not in ("Max", "Min", "LogSumExp"))
    if d.opset < (13 if kind == "Sum" else 18):
        d.node(f"Reduce{kind}", x, axes=axes, keepdims=d.flag())
    else:
        given = d.constant(axes) if axes or d.flag() else None
        d.node(f"Reduce{kind}", x, given, keepdims=d.flag(), noop_with_empty_axes=d.flag())


@generator
def extremes(d):
    shape = d.shape(1)
    d.node(
        d.pick("ArgMax", "ArgMin"),
        d.spoilt(d.tensor(shape, d.pick("float32", "int32")), has_nan=False),
        axis=d.maybe(d.axis(len(shape))),
        keepdims=d.flag(),
        select_last_index=d.flag() if d.opset >= 12 else None,
    )


@generator
def softmaxes(d):
    shape = d.shape(2)
    operator = d.pick("Softmax", "LogSoftmax", "Hardmax")
    d.node(operator, d.tensor(shape, d.pick(*FLOATS)), axis=d.maybe(d.axis(len(shape))))


@generator
def products(d):
    rows, depth, columns = d.shape(3, 3)
    if d.flag():
        batch = d.shape(0, 2)
        dtype = d.pick("float32", "float64", "int32", "int64")
        left = d.pick([*d.broadcasting(batch), rows, depth], [depth])
        right = d.pick([*d.broadcasting(batch), d.like(depth), columns], [d.like(depth)])
        d.node("MatMul", d.tensor(left, dtype), d.tensor(right, dtype))
        return
    flips = (d.flag(), d.flag())
    left = d.tensor([rows, depth][:: 1 - 2 * flips[0]])
    right = d.tensor([d.like(depth), columns][:: 1 - 2 * flips[1]])
    addend = d.tensor(d.broadcasting([rows, columns])) if d.opset < 11 or d.flag() else None
    scales = {"alpha": d.maybe(0.5), "beta": d.pick(None, 0.0, 2.0)}
    d.node("Gemm", left, right, addend, transA=flips[0], transB=flips[1], **scales)


@generator
def contractions(d):
    d.since(12)
    sizes = dict(zip("ijkl", d.shape(4, 4), strict=True))
    terms = [d.form.choices("ijkl", k=d.pick(1, 2, 3)) for _ in range(d.pick(1, 2, 2, 3))]
    used = sorted({label for term in terms for label in term})
    result = "->" + "".join(d.form.sample(used, d.form.randint(0, len(used))))
    inputs = [d.tensor([sizes[label] for label in term]) for term in terms]
    d.node("Einsum", *inputs, equation=",".join(map("".join, terms)) + result * d.flag())


@generator
def normalisations(d):
    shape = d.shape(3)
    x = d.tensor(shape)

    def parameters(count, shape):
        return [d.tensor(shape, values=abs(d.values(shape, "float32")) + 1) for _ in range(count)]

    match d.pick("Batch", "Instance", "Layer", "RMS", "Lp"):
        case "Batch":
            d.node("BatchNormalization", x, *parameters(4, [d.like(shape[1])]))
        case "Instance":
            d.node("InstanceNormalization", x, *parameters(2, [d.like(shape[1])]), epsilon=0.01)
        case "Lp":
            d.node("LpNormalization", x, p=d.pick(1, 2), axis=d.axis(len(shape)))
        case kind:
            d.since(17 if kind == "Layer" else 23)
            axis = d.axis(len(shape))
            given = parameters(1 + (kind == "Layer") * d.flag(), shape[axis:])
            d.node(f"{kind}Normalization", x, *given, axis=axis, epsilon=0.01)


@generator
def transforms(d):
    d.since(17)
    shape = [*d.shape(2, 3), d.pick(1, 2)]
    axis = d.form.randrange(1, len(shape) - 1)
    length = d.argument(d.number(1, 18)) if d.flag() else None
    is_inverse = d.flag()
    options = {"inverse": is_inverse, "onesided": d.flag() * (shape[-1] == 1 + is_inverse)}
    if d.opset < 20:
        d.node("DFT", d.tensor(shape, "float64"), length, axis=axis, **options)
    else:
        d.node("DFT", d.tensor(shape, "float64"), length, d.constant(axis), **options)


@generator
def spectrograms(d):
    d.since(17)
    length = d.pick(4, 6, 17)
    window = d.tensor([length], "float64") if d.flag() else None
    signal = d.tensor([d.size(), d.size(least=length), 1], "float64")
    step = d.argument(d.number(1, 3))
    d.node("STFT", signal, step, window, d.constant(length), onesided=d.flag())
