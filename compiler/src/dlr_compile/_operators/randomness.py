"""Random operators, and Dropout, which is one only in training.

Each run, and each turn of a loop, draws new numbers. With a seed, a process that loads the model
draws the same series as any other, though not onnxruntime's. They are not fit for secrets.
A graph is random if it has a node of the kind `RANDOM_KIND`.
"""

import math
import struct
from collections.abc import Callable, Sequence

from dlr_compile._codegen.elements import Elements, Indices, row_major_strides
from dlr_compile._codegen.entry import NAME_PLACEHOLDER
from dlr_compile._codegen.function import Function
from dlr_compile._codegen.scalar import Scalar
from dlr_compile._codegen.sorting import first_where
from dlr_compile._ir.compute import compute, script
from dlr_compile._ir.graph import InvalidError, UnsupportedError
from dlr_compile._ir.layout import full, reshape
from dlr_compile._ir.reductions import reduce
from dlr_compile._ir.requirements import require, require_at_least
from dlr_compile._ir.symbols import read_sizes
from dlr_compile._ir.tensor import Tensor, where
from dlr_compile._operators.call import Call, operator
from dlr_compile._operators.running import accumulate
from dlr_compile._sizes import functions as sizes
from dlr_compile._sizes.polynomial import Size

RANDOM_KIND = "random_key"

_GOLDEN_RATIO = 0x9E37_79B9_7F4A_7C15
_CLOCK_REALTIME = 0
# In cheap operations, for one number.
_COST = 16
_TRAINS = "its training mode is on; export the model in evaluation mode"


@operator("Dropout")
def dropout(call: Call) -> list[Tensor]:
    call.ignore("ratio", "seed")
    x = call.input()
    mode = call.optional(2)
    ratio = call.optional(1)
    drops_nothing = ratio and ratio.known is not None and not ratio.known.any()
    if call.attribute("is_test") == 0:
        raise UnsupportedError(_TRAINS)
    if mode and not drops_nothing:
        (trains,) = read_sizes(reshape(mode, []))
        if trains == 1:
            raise UnsupportedError(_TRAINS)
        require(sizes.equal(trains, 0), "expected training_mode to be false, found true")
    # Before opset 12 the mask has no meaning outside training, and onnxruntime clears it.
    return [x, full(x.shape, call.version >= 12, "bool" if call.version >= 10 else x.dtype)]


def _mixed(key: Scalar, position: Scalar) -> Scalar:
    """The number at any position of the generator SplitMix64."""
    bits = key + (position.cast("uint64") + 1) * _GOLDEN_RATIO
    bits = (bits ^ bits >> 30) * 0xBF58_476D_1CE4_E5B9
    bits = (bits ^ bits >> 27) * 0x94D0_49BB_1331_11EB
    return bits ^ bits >> 31


def _key(seed: float | None) -> Tensor:
    """From the seed or else the time, and from how often the kernel has run."""

    def body(code: Function, _: Indices, key: Elements) -> None:
        counter = f"@{NAME_PLACEHOLDER}.draws"
        code.declarations.add(f"{counter} = internal global i32 0")
        draws = Scalar(code, code.let(f"atomicrmw add ptr {counter}, i32 1 monotonic"), "uint32")
        if seed is None:
            # Room for a `timespec` of any width.
            time = code.stack("uint64", 2)
            (time + 1).set(0)
            code.call("i32", "clock_gettime", ("i32", _CLOCK_REALTIME), ("ptr", time))
            start = _mixed(time.get(), (time + 1).get())
        else:
            start = code.scalar(int.from_bytes(struct.pack(">d", seed), "big"), "uint64")
        key[()] = _mixed(start, draws)

    return script(RANDOM_KIND, [], [], [([], "uint64")], body)[0]


def _draw(
    call: Call, shape: Sequence[Size], dtype: str, of_bits: Callable[[Scalar], Scalar]
) -> Tensor:
    """An element depends on its position alone, and so not on the number of threads."""
    strides = row_major_strides(tuple(shape))

    def body(code: Function, at: Indices, key: Elements) -> Scalar:
        steps = (position * stride for position, stride in zip(at, strides, strict=True))
        return of_bits(_mixed(key[()], sum(steps, code.scalar(0))))

    return compute("random", shape, dtype, [_key(call.attribute("seed"))], body, _COST)


def _fraction(bits: Scalar, digits: int = 53) -> Scalar:
    """From 0 to just below 1, from the highest bits."""
    return (bits >> 64 - digits).cast("int64").cast("float64") * 2.0**-digits


def _form(call: Call) -> tuple[Sequence[Size], str]:
    if call.operator.endswith("Like"):
        return call.input().shape, call.dtype("dtype") or call.input().dtype
    shape = call.required("shape")
    for size in shape:
        require_at_least(size, 0, "each size of the shape")
    return shape, call.dtype("dtype") or "float32"


@operator("RandomUniform", "RandomUniformLike")
def uniform(call: Call) -> Tensor:
    shape, dtype = _form(call)
    low = call.attribute("low")
    width = call.attribute("high") - low
    # With more digits than the type has, a fraction could round to 1.
    digits = {"bfloat16": 8, "float16": 11, "float32": 24}.get(dtype, 53)
    return _draw(call, shape, dtype, lambda bits: _fraction(bits, digits) * width + low)


@operator("RandomNormal", "RandomNormalLike")
def normal(call: Call) -> Tensor:
    mean: float = call.attribute("mean")
    scale: float = call.attribute("scale")

    def box_muller(bits: Scalar) -> Scalar:
        radius = ((1 - _fraction(bits, 32)).math("log") * -2).math("sqrt")
        return radius * (_fraction(bits << 32, 32) * math.tau).math("cos") * scale + mean

    return _draw(call, *_form(call), box_muller)


@operator("Bernoulli")
def bernoulli(call: Call) -> Tensor:
    chances = call.input()
    is_set = _draw(call, chances.shape, "float64", _fraction) < chances.cast("float64")
    return is_set.cast(call.dtype("dtype") or chances.dtype)


@operator("Multinomial")
def multinomial(call: Call) -> Tensor:
    logits = call.input().cast("float64")
    samples = call.attribute("sample_size")
    if logits.rank != 2 or samples < 1:
        raise InvalidError(f"cannot draw {samples} samples for each row of {call.input()}")
    rows, classes = logits.shape
    require_at_least(classes, 1, "the number of classes")
    # As in onnxruntime, a class whose logit is not finite is never drawn.
    logits = where(logits < math.inf, logits, -math.inf)
    totals = accumulate("add", (logits - reduce("maximum", logits, [1])).apply("exp"), 1)

    def body(code: Function, at: Indices, totals: Elements, fractions: Elements) -> Scalar:
        total = totals[at[0], classes - 1]
        code.check(total > 0, "expected a finite logit in row {}, found none", at[0])
        point = fractions[at] * total
        return first_where(code, classes - 1, lambda position: totals[at[0], position] > point)

    fractions = _draw(call, [rows, samples], "float64", _fraction)
    dtype = call.dtype("dtype") or "int32"
    return compute("multinomial", [rows, samples], dtype, [totals, fractions], body, _COST)
