"""Generators for convolutions, pools and the operators that rearrange pixels."""

import math

from compiler.tests.properties.draw import generator


def image_sides(d, rank, least=1):
    return [d.size(least, (14, 9, 5)[rank - 1]) for _ in range(rank)]


def movement(d, taps, may_pad_itself=True, may_dilate=True):
    attributes = {
        "strides": d.maybe(d.numbers(len(taps), 1, 3)),
        "dilations": d.maybe(d.numbers(len(taps), 1, 2)) if may_dilate else None,
    }
    if may_pad_itself and d.pick(0, 0, 1):
        return attributes | {"auto_pad": d.pick("VALID", "SAME_UPPER", "SAME_LOWER")}
    return attributes | {"pads": d.maybe([d.form.randrange(side) for side in taps * 2])}


def window_places(sides, taps, attributes):
    """How many windows fit along each axis, with explicit pads."""
    rank = len(sides)
    strides, dilations = (attributes[name] or [1] * rank for name in ("strides", "dilations"))
    pads = attributes["pads"] or [0] * 2 * rank
    rooms = (
        sides[i] + pads[i] + pads[rank + i] - (taps[i] - 1) * dilations[i] for i in range(rank)
    )
    return [max((room - 1) // step + 1, 1) for room, step in zip(rooms, strides, strict=True)]


def _convolution(d, operator, rank, **attributes):
    taps = d.numbers(rank, 1, 4 if rank < 3 else 2)
    groups = d.pick(1, 1, 2, 3, 8)
    depth = d.pick(1, 1, 2, 5, 8)
    each = d.pick(1, 1, 3, 8)
    leading = (groups * each, depth) if operator == "Conv" else (groups * depth, each)
    d.node(
        operator,
        d.reals([d.size(1, 2), groups * depth, *image_sides(d, rank)]),
        d.pick(d.real_weight, d.real_weight, d.reals)([*leading, *taps]),
        d.maybe(d.real_weight([groups * each])),
        group=groups,
        kernel_shape=d.maybe(taps),
        **movement(d, taps) | attributes,
    )


@generator
def convolutions(d):
    _convolution(d, "Conv", d.pick(1, 2, 2, 3))


@generator
def square_convolutions(d):
    """The forms that have kernels of their own, with what is fused after them."""
    channels = d.pick(3, 8, 16, 20, 32, 64)
    x = d.reals([d.size(1, 2), channels, d.size(1, 20), d.size(1, 20)])
    for _ in range(d.pick(1, 2, 3)):
        side = d.pick(1, 3, 3, 5)
        groups = d.pick(1, 1, channels)
        filters = channels if groups > 1 else d.pick(channels, 5, 16, 24, 64)
        reach = (channels // groups * side * side) ** -0.5
        weights = d.real_weight([filters, channels // groups, side, side], -reach, reach)
        stride = d.pick(1, 1, 2)
        options = {"group": groups, "strides": [stride] * 2, "pads": [side // 2] * 4}
        y = d.node("Conv", x, weights, d.maybe(d.real_weight([filters])), **options)
        if (stride, filters) == (1, channels) and d.flag():
            y = d.node("Add", y, x)
        x = d.node(d.pick("Relu", "Sigmoid", "Identity"), y)
        channels = filters


@generator
def transposed_convolutions(d):
    rank = d.pick(1, 2, 2, 3)
    strides = d.numbers(rank, 1, 3)
    extras = d.maybe([*map(d.form.randrange, strides)])
    asked = d.pick(None, None, d.numbers(rank, 1, 12))
    _convolution(
        d, "ConvTranspose", rank, strides=strides, output_padding=extras, output_shape=asked
    )


@generator
def pools(d):
    operator, newest, name, value = d.pick(
        ("MaxPool", 12, "storage_order", 1),
        ("AveragePool", 19, "count_include_pad", 1),
        ("LpPool", 18, "p", d.pick(1, 2, 3)),
    )
    d.since(d.pick(8, newest))
    is_new = d.opset >= newest
    rank = d.pick(1, 2, 2, 3)
    taps = d.numbers(rank, 1, 4 if rank < 3 else 3)
    is_largest = operator == "MaxPool"
    dtype = d.pick("float32", "float64", "int8", "uint8") if is_largest and is_new else "float32"
    d.node(
        operator,
        d.tensor([d.size(1, 2), d.pick(1, 3, 9), *image_sides(d, rank)], dtype),
        outputs=1 + is_largest * d.flag(),
        kernel_shape=taps,
        ceil_mode=d.maybe(1) if is_new else None,
        **movement(d, taps, may_dilate=is_new) | {name: d.maybe(value)},
    )


@generator
def global_pools(d):
    x = d.reals([d.size(1, 2), d.size(1, 9), *image_sides(d, d.pick(1, 2, 3))])
    d.node(d.pick("GlobalMaxPool", "GlobalAveragePool", "GlobalLpPool"), x)


@generator
def local_responses(d):
    options = {name: d.maybe(d.form.uniform(0.5, 1)) for name in ("alpha", "beta", "bias")}
    x = d.reals([d.size(1, 2), d.size(1, 7), *image_sides(d, 2)], high=9)
    d.node("LRN", x, size=d.pick(1, 3, 5, 9), **options)


@generator
def unpools(d):
    d.since(9)
    rank = d.pick(1, 2, 3)
    taps = d.numbers(rank, 1, 3)
    strides = d.numbers(rank, 1, 3)
    shape = [d.size(1, 2), d.size(1, 3), *image_sides(d, rank)]
    sides = [(n - 1) * s + k for n, s, k in zip(shape[2:], strides, taps, strict=True)]
    count = max(math.prod([*shape[:2], *sides]), 1)
    places = d.tensor(shape, values=d.data.integers(-d.is_odd(), count + d.is_odd(), shape))
    asked = d.maybe(d.argument([*shape[:2], *(side + 1 for side in sides)]))
    d.node("MaxUnpool", d.reals(shape), places, asked, kernel_shape=taps, strides=strides)


@generator
def columns(d):
    d.since(18)
    rank = d.pick(1, 2, 3)
    taps = d.numbers(rank, 1, 3 if rank < 3 else 2)
    sides = image_sides(d, rank, 3)
    attributes = movement(d, taps, may_pad_itself=False)
    blocks = d.sum(math.prod(window_places(sides, taps, attributes)), d.is_odd())
    # Unless it is an image of two axes, onnxruntime gets only the first channel right.
    channels = d.pick(1, 3) if rank == 2 else 1
    x = d.reals([d.size(1, 2), channels * math.prod(taps), blocks])
    d.node("Col2Im", x, d.argument(sides), d.constant(taps), **attributes)


@generator
def centred_crops(d):
    d.since(18)
    shape = d.shape(1)
    axes = d.axes(len(shape), 1)
    d.node("CenterCropPad", d.tensor(shape), d.argument([d.number(1, 7) for _ in axes]), axes=axes)
