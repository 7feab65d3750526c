"""Pools, and the other operators that combine a window of one channel or one pixel."""

from collections.abc import Callable, Sequence

from dlr_compile._codegen.elements import Elements, Indices, row_major_strides
from dlr_compile._codegen.function import Function
from dlr_compile._codegen.scalar import Scalar
from dlr_compile._dtypes import limits
from dlr_compile._ir import windows
from dlr_compile._ir.activations import widened
from dlr_compile._ir.compute import compute
from dlr_compile._ir.graph import InvalidError
from dlr_compile._ir.reductions import mean, reduce
from dlr_compile._ir.requirements import require_at_least
from dlr_compile._ir.tensor import Tensor
from dlr_compile._ir.windows import Axis
from dlr_compile._operators.call import Call, operator
from dlr_compile._operators.window_attributes import pool_axes, spatial_shape


@operator("MaxPool")
def max_pool(call: Call) -> list[Tensor]:
    image = call.input()
    axes, _ = pool_axes(call, image)
    is_column_major = bool(call.attribute("storage_order"))
    largest = windows.max_pool(image, axes)
    return (
        [largest, _places_of_largest(image, axes, is_column_major)] if call.wants(1) else [largest]
    )


def _places_of_largest(image: Tensor, axes: Sequence[Axis], is_column_major: bool) -> Tensor:
    strides = row_major_strides(image.shape)
    if is_column_major:
        strides = (*strides[:2], *row_major_strides(image.shape[:1:-1])[::-1])

    def body(code: Function, index: Indices, image: Elements) -> Scalar:
        best = code.variable(limits(image.dtype)[0], image.dtype)
        place = code.variable(-1)
        with windows.taps_in_image(code, axes, index[2:]) as (_, pixel):
            at = [*index[:2], *pixel]
            value = image[at]
            with code.when((value > best.get()) | (place.get() < 0) | value.is_nan()):
                best.set(value)
                place.set(sum(i * stride for i, stride in zip(at, strides, strict=True)))
        return place.get()

    shape = windows.pooled_shape(image, axes)
    return compute("max_pool_indices", shape, "int64", [image], body, windows.tap_count(axes) + 1)


@operator("AveragePool")
def average_pool(call: Call) -> Tensor:
    axes, after = pool_axes(call, call.input())
    counts_padding = call.attribute("count_include_pad")
    return windows.average_pool(call.input(), axes, after if counts_padding else None)


@operator("LpPool")
def lp_pool(call: Call) -> Tensor:
    axes, _ = pool_axes(call, call.input())
    return _norm(call, lambda powers: windows.sum_pool(powers, axes))


def _norm(call: Call, total: Callable[[Tensor], Tensor]) -> Tensor:
    x = widened(call.input())
    p = call.attribute("p", 2)
    if p <= 0:
        raise InvalidError(f"expected p to be positive, found {p}")
    if p == 2:
        return total(x * x).apply("sqrt").cast(call.input().dtype)
    return total(x.apply("abs").apply("power", p)).apply("power", 1 / p).cast(call.input().dtype)


def _whole_image(image: Tensor) -> range:
    for axis, size in enumerate(spatial_shape(image), 2):
        require_at_least(size, 1, f"axis {axis} of the image")
    return range(2, image.rank)


@operator("GlobalMaxPool")
def global_max_pool(call: Call) -> Tensor:
    return reduce("maximum", call.input(), _whole_image(call.input()))


@operator("GlobalAveragePool")
def global_average_pool(call: Call) -> Tensor:
    return mean(call.input(), _whole_image(call.input()))


@operator("GlobalLpPool")
def global_lp_pool(call: Call) -> Tensor:
    return _norm(call, lambda powers: reduce("add", powers, _whole_image(powers)))


@operator("LRN")
def local_response_normalisation(call: Call) -> Tensor:
    x = widened(call.input())
    spatial_shape(x)
    taps = call.required("size")
    require_at_least(taps, 1, "size")
    channels = [Axis(x.shape[1], taps, 1, 1, (taps - 1) // 2, x.shape[1])]

    def body(code: Function, index: Indices, x: Elements) -> Scalar:
        total = code.variable(0, x.dtype)
        with windows.taps_in_image(code, channels, index[1:2]) as (_, channel):
            value = x[[index[0], *channel, *index[2:]]]
            total.set(total.get() + value * value)
        return total.get()

    squares = compute("neighbouring_squares", x.shape, x.dtype, [x], body, taps + 1)
    base: Tensor = squares * (call.attribute("alpha") / taps) + call.attribute("bias")
    return (x * base.apply("power", -call.attribute("beta"))).cast(call.input().dtype)
