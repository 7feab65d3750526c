"""The operators that read an image at coordinates which are data."""

from collections.abc import Sequence

from dlr_compile._codegen.elements import Elements, Indices
from dlr_compile._codegen.function import Function
from dlr_compile._codegen.scalar import Scalar
from dlr_compile._ir import windows
from dlr_compile._ir.activations import widened
from dlr_compile._ir.compute import compute
from dlr_compile._ir.graph import InvalidError
from dlr_compile._ir.layout import reshape, take_range
from dlr_compile._ir.requirements import require, require_equal, require_shape
from dlr_compile._ir.resizing import Neighbour, counting, interpolated
from dlr_compile._ir.symbols import read_shape
from dlr_compile._ir.tensor import Tensor, as_tensor, where
from dlr_compile._operators.call import Call, operator
from dlr_compile._operators.window_attributes import conv_axes, spatial_shape, with_bias
from dlr_compile._sizes import functions as sizes
from dlr_compile._sizes.polynomial import Size, product

# Outside any image, and within int64 with room for the neighbours.
_FAR = 2.0**62
_CUBIC_COEFFICIENT = -0.75


def _neighbours(coordinate: Scalar, mode: str) -> list[Neighbour]:
    """They may lie outside the image."""
    below = coordinate.math("rint" if mode == "nearest" else "floor")
    first = below.cast("int64")
    fraction = coordinate - below
    if mode == "nearest":
        return [(first, coordinate.like(1))]
    if mode == "linear":
        return [(first, 1 - fraction), (first + 1, fraction)]
    a = _CUBIC_COEFFICIENT
    near = [(x * (a + 2) - (a + 3)) * x * x + 1 for x in (fraction, 1 - fraction)]
    far = [(((x - 5) * x + 8) * x - 4) * a for x in (fraction + 1, 2 - fraction)]
    return [(first - 1, far[0]), (first, near[0]), (first + 1, near[1]), (first + 2, far[1])]


def _zero_padded(
    code: Function, image: Elements, plane: Sequence[Scalar], pixel: Sequence[Scalar]
) -> Scalar:
    is_inside = code.scalar(True, "bool")
    for position, size in zip(pixel, image.shape[len(plane) :], strict=True):
        is_inside &= position.is_below(size)
    return code.only_if(is_inside, lambda: image[[*plane, *pixel]], 0)


def _moved_inside(position: Scalar, size: Size, padding: str, aligns_corners: bool) -> Scalar:
    if padding == "border":
        return position.clamp(0, size - 1)
    # The mirrors stand on the outermost pixels, or at their outer edges.
    period = position.like(sizes.maximum(2 * (size - aligns_corners), 1))
    phase = position % period
    return phase.minimum(period - phase - int(not aligns_corners))


@operator("GridSample")
def grid_sample(call: Call) -> Tensor:
    image = widened(call.input())
    grid = widened(call.input(1))
    shape = spatial_shape(image)
    rank = len(shape)
    modes = ("linear", "nearest", "cubic", "bilinear", "bicubic")
    mode = call.choice("mode", *modes).removeprefix("bi")
    padding = call.choice("padding_mode", "zeros", "border", "reflection")
    aligns_corners = bool(call.attribute("align_corners"))
    if grid.rank != image.rank:
        raise InvalidError(f"expected a grid of rank {image.rank}, found {grid}")
    require_shape((image.shape[0], *grid.shape[1:-1], rank), grid.shape, "the grid")
    result_shape = [*image.shape[:2], *grid.shape[1:-1]]
    is_readable = sizes.maximum(
        sizes.at_least(product(shape), 1), sizes.equal(product(result_shape), 0)
    )
    require(is_readable, "cannot sample an image without pixels")

    def body(code: Function, index: Indices, image: Elements, grid: Elements) -> Scalar:
        def neighbours(axis: int, size: Size) -> list[Neighbour]:
            place = grid[[index[0], *index[2:], rank - 1 - axis]] + 1
            coordinate = place / 2 * (size - 1) if aligns_corners else (place * size - 1) / 2
            # onnxruntime takes the image's first edge for what is no finite number.
            coordinate = (abs(coordinate) <= _FAR).choose(coordinate, 0 if aligns_corners else -0.5)
            found = _neighbours(coordinate, mode)
            if padding == "zeros":
                return found
            return [(_moved_inside(at, size, padding, aligns_corners), it) for at, it in found]

        def pixel(at: list[Scalar]) -> Scalar:
            if padding == "zeros":
                return _zero_padded(code, image, index[:2], at)
            return image[[*index[:2], *at]]

        return interpolated([neighbours(*it) for it in enumerate(shape)], pixel)

    cost = 8 * 2**rank
    result = compute("grid_sample", result_shape, image.dtype, [image, grid], body, cost)
    return result.cast(call.input().dtype)


@operator("AffineGrid")
def affine_grid(call: Call) -> Tensor:
    matrices = widened(call.input())
    batch, _, *shape = read_shape(call.input(1))
    rank = len(shape)
    require_shape((batch, rank, rank + 1), matrices.shape, "theta")

    def column(number: int) -> Tensor:
        return reshape(take_range(matrices, 2, number, 1), [batch, *[1] * rank, rank])

    grid = column(rank)
    for axis, size in enumerate(shape):
        places = counting(size, matrices.dtype)
        if call.attribute("align_corners"):
            places = where(as_tensor(size, "int64") > 1, places * 2 / (size - 1) - 1, 1)
        else:
            places = (places * 2 + 1) / size - 1
        grid += column(rank - 1 - axis) * reshape(places, [size, *[1] * (rank - axis)])
    return grid.cast(call.input().dtype)


@operator("DeformConv")
def deformable_conv(call: Call) -> Tensor:
    """The samples under each window become channels, for a convolution with one tap."""
    image = widened(call.input())
    weights = widened(call.input(1))
    axes = conv_axes(call, image, weights)
    rank = len(axes)
    batch, channels = image.shape[:2]
    taps = [axis.taps for axis in axes]
    places = [axis.outputs for axis in axes]
    groups = call.attribute("offset_group")
    each = windows.filters_per_group(channels, groups, "channels")
    require_equal(weights.shape[1] * call.attribute("group"), channels, "the number of channels")

    def by_tap(x: Tensor, count: int, what: str) -> Tensor:
        require_shape((batch, groups * product(taps) * count, *places), x.shape, what)
        return reshape(widened(x), [batch, groups, *taps, count, *places])

    def body(
        code: Function, index: Indices, image: Elements, offsets: Elements, *mask: Elements
    ) -> Scalar:
        tap = index[2 : 2 + rank]
        place = index[2 + rank :]
        group = index[1] // each if groups > 1 else 0
        neighbours = []
        for number, axis in enumerate(axes):
            start = axis.position(place[number], tap[number]).cast(image.dtype)
            coordinate = start + offsets[[index[0], group, *tap, number, *place]]
            coordinate = (abs(coordinate) <= _FAR).choose(coordinate, _FAR)
            neighbours.append(_neighbours(coordinate, "linear"))
        sample = interpolated(neighbours, lambda at: _zero_padded(code, image, index[:2], at))
        return sample * mask[0][[index[0], group, *tap, 0, *place]] if mask else sample

    inputs = [image, by_tap(call.input(2), rank, "the offsets")]
    if (mask := call.optional(4)) is not None:
        inputs.append(by_tap(mask, 1, "the mask"))
    shape = [batch, channels, *taps, *places]
    samples = compute("deformed_windows", shape, image.dtype, inputs, body, 8 * 2**rank)
    result = windows.conv(
        reshape(samples, [batch, channels * product(taps), *places]),
        reshape(weights, [weights.shape[0], product(weights.shape[1:]), *[1] * rank]),
        [windows.Axis(size, 1, 1, 1, 0, size) for size in places],
        call.attribute("group"),
    )
    return with_bias(result, call.optional(3)).cast(call.input().dtype)
