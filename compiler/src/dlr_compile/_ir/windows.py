"""Windows that slide over an image, whose axes are the batch, the channels and any number more."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from dlr_compile._codegen.elements import Elements, Indices
from dlr_compile._codegen.function import Function
from dlr_compile._codegen.scalar import Scalar
from dlr_compile._dtypes import limits
from dlr_compile._ir.activations import widened
from dlr_compile._ir.compute import compute
from dlr_compile._ir.graph import InvalidError
from dlr_compile._ir.requirements import require, require_equal
from dlr_compile._ir.tensor import Tensor
from dlr_compile._sizes import functions as sizes
from dlr_compile._sizes.polynomial import Size, product


@dataclass(frozen=True)
class Axis:
    """A window's movement along one axis. `taps` is open only if the weights' shape is."""

    size: Size
    taps: Size
    stride: int
    dilation: int
    before: Size
    outputs: Size

    def source(self, output: Size, tap: Size) -> Size:
        """The input position under a tap; outside `range(size)` it is padding."""
        return output * self.stride + tap * self.dilation - self.before

    def position(self, output: Scalar, tap: Scalar) -> Scalar:
        """As `source`, in a kernel."""
        return output * self.stride + tap * self.dilation - self.before

    @property
    def span(self) -> Size:
        return (self.taps - 1) * self.dilation + 1

    @property
    def after(self) -> Size:
        """The padding that some window reaches at the far end."""
        return sizes.maximum(0, self.source(self.outputs - 1, self.taps - 1) + 1 - self.size)

    @property
    def padded_size(self) -> Size:
        return self.before + self.size + self.after

    @property
    def is_pointwise(self) -> bool:
        return (self.taps, self.stride, self.before, self.outputs) == (1, 1, 0, self.size)


def tap_count(axes: Sequence[Axis]) -> Size:
    return product(axis.taps for axis in axes)


@contextmanager
def taps_in_image(
    code: Function, axes: Sequence[Axis], output: Sequence[Scalar]
) -> Iterator[tuple[list[Scalar], list[Scalar]]]:
    """Loops over one window, apart from its padding. Gives the tap and the pixel under it."""
    taps = []
    pixel = []
    with ExitStack() as stack:
        for axis, place in zip(axes, output, strict=True):
            tap = stack.enter_context(code.loop(0, axis.taps))
            position = axis.position(place, tap)
            if axis.padded_size != axis.size:
                stack.enter_context(code.when(position.is_below(axis.size)))
            taps.append(tap)
            pixel.append(position.as_natural())
        yield taps, pixel


@contextmanager
def windows_over(
    code: Function, axes: Sequence[Axis], pixel: Sequence[Scalar]
) -> Iterator[tuple[list[Scalar], list[Scalar]]]:
    """Loops over the windows that cover a pixel. Gives the tap on it, and the window's place."""
    taps = []
    output = []
    with ExitStack() as stack:
        for axis, position in zip(axes, pixel, strict=True):
            tap = stack.enter_context(code.loop(0, axis.taps))
            distance = position + axis.before - tap * axis.dilation
            place = distance // axis.stride
            is_hit = (place * axis.stride).equals(distance) & place.is_below(axis.outputs)
            stack.enter_context(code.when(is_hit))
            taps.append(tap)
            output.append(place.as_natural())
        yield taps, output


def filters_per_group(filters: Size, groups: int, noun: str = "filters") -> Size:
    if groups < 1:
        raise InvalidError(f"expected at least one group, found {groups}")
    each = sizes.floor_divide(filters, groups)
    problem = f"expected a multiple of {groups} {noun}, one share for each group, found {{}}"
    require(sizes.equal(each * groups, filters), problem, filters)
    return each


def conv(image: Tensor, weights: Tensor, axes: Sequence[Axis], groups: int = 1) -> Tensor:
    """`weights` has the filters, the channels of one group, and the taps. Padding is 0."""
    if image.dtype != weights.dtype:
        raise InvalidError(f"cannot convolve {image} with {weights}")
    if image.dtype.endswith("float16"):
        return conv(widened(image), widened(weights), axes, groups).cast(image.dtype)
    filters, depth = weights.shape[:2]
    each = filters_per_group(filters, groups)
    require_equal(depth * groups, image.shape[1], "the number of channels")

    def body(code: Function, index: Indices, image: Elements, weights: Elements) -> Scalar:
        batch, channel, *output = index
        first = channel // each * depth if groups > 1 else code.scalar(0)
        total = code.variable(0, image.dtype)
        with taps_in_image(code, axes, output) as (taps, pixel):

            def term(k: Scalar) -> Scalar:
                return image[[batch, first + k, *pixel]] * weights[[channel, k, *taps]]

            total.set(total.get() + code.sum([depth], image.dtype, term))
        return total.get()

    shape = [image.shape[0], filters, *(axis.outputs for axis in axes)]
    cost = depth * tap_count(axes) + 1
    return compute(
        "conv", shape, image.dtype, [image, weights], body, cost, axes=tuple(axes), groups=groups
    )


def conv_transpose(image: Tensor, weights: Tensor, axes: Sequence[Axis], groups: int = 1) -> Tensor:
    """`weights` has the channels, the filters of one group, and the taps.

    `axes` are those of the convolution that leads back: `size` is the result's and `outputs` the
    image's, and each tap of each pixel adds to the result at `source`, if that lies inside.
    """
    if image.dtype != weights.dtype:
        raise InvalidError(f"cannot convolve {image} with {weights}")
    channels, each = weights.shape[:2]
    require_equal(channels, image.shape[1], "the number of channels")
    depth = filters_per_group(channels, groups, "channels")

    def body(code: Function, index: Indices, image: Elements, weights: Elements) -> Scalar:
        batch, channel, *pixel = index
        group = channel // each if groups > 1 else code.scalar(0)
        total = code.variable(0, image.dtype)
        with windows_over(code, axes, pixel) as (taps, place):

            def term(k: Scalar) -> Scalar:
                source = group * depth + k
                weight = weights[[source, channel - group * each, *taps]]
                return image[[batch, source, *place]] * weight

            total.set(total.get() + code.sum([depth], image.dtype, term))
        return total.get()

    return compute(
        "conv_transpose",
        [image.shape[0], each * groups, *(axis.size for axis in axes)],
        image.dtype,
        [image, weights],
        body,
        depth * tap_count(axes) + 1,
        axes=tuple(axes),
        groups=groups,
    )


def pooled_shape(image: Tensor, axes: Sequence[Axis]) -> list[Size]:
    return [*image.shape[:2], *(axis.outputs for axis in axes)]


def max_pool(image: Tensor, axes: Sequence[Axis]) -> Tensor:
    def body(code: Function, index: Indices, image: Elements) -> Scalar:
        best = code.variable(limits(image.dtype)[0], image.dtype)
        with taps_in_image(code, axes, index[2:]) as (_, pixel):
            best.set(best.get().maximum(image[[*index[:2], *pixel]]))
        return best.get()

    shape = pooled_shape(image, axes)
    cost = tap_count(axes) + 1
    return compute("max_pool", shape, image.dtype, [image], body, cost, axes=tuple(axes))


def _window_sum(code: Function, index: Indices, image: Elements, axes: Sequence[Axis]) -> Scalar:
    total = code.variable(0, image.dtype)
    with taps_in_image(code, axes, index[2:]) as (_, pixel):
        total.set(total.get() + image[[*index[:2], *pixel]])
    return total.get()


def sum_pool(image: Tensor, axes: Sequence[Axis]) -> Tensor:
    def body(code: Function, index: Indices, image: Elements) -> Scalar:
        return _window_sum(code, index, image, axes)

    shape = pooled_shape(image, axes)
    cost = tap_count(axes) + 1
    return compute("sum_pool", shape, image.dtype, [image], body, cost, axes=tuple(axes))


def average_pool(
    image: Tensor, axes: Sequence[Axis], counted_after: Sequence[Size] | None = None
) -> Tensor:
    """Padding counts if `counted_after` says how much of it follows each axis.

    A last window may reach past that. The node's attribute `counted` has, for each axis, the first
    position that counts and the one after the last.
    """
    counted = tuple(
        (0, axis.size) if counted_after is None else (-axis.before, axis.size + counted_after[i])
        for i, axis in enumerate(axes)
    )

    def body(code: Function, index: Indices, image: Elements) -> Scalar:
        count = code.scalar(1)
        for axis, output, (start, stop) in zip(axes, index[2:], counted, strict=True):
            count = count * taps_between(axis, output, start, stop)
        return _window_sum(code, index, image, axes) / count.maximum(1).cast(image.dtype)

    wide = widened(image)
    return compute(
        "average_pool",
        pooled_shape(image, axes),
        wide.dtype,
        [wide],
        body,
        tap_count(axes) + 1,
        axes=tuple(axes),
        counts_padding=counted_after is not None,
        counted=counted,
    ).cast(image.dtype)


def taps_between(axis: Axis, output: Scalar, start: Size, stop: Size) -> Scalar:
    origin = axis.position(output, output.like(0))

    def taps_before(limit: Size) -> Scalar:
        distance = (output.like(limit) - origin).maximum(0)
        return ((distance + (axis.dilation - 1)) // axis.dilation).minimum(axis.taps)

    return taps_before(stop) - taps_before(start)
