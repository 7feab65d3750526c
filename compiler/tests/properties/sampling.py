"""Generators for Resize, the operators that read an image at coordinates, and suppression."""

import math

import numpy as np
from onnx import TensorProto

from compiler.tests.properties.draw import generator
from compiler.tests.properties.windows import image_sides, movement, window_places

_TRANSFORMS = (
    *("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel"),
    *("align_corners", "asymmetric", "tf_crop_and_resize"),
)
_SCALES = (0.25, 0.3, 0.5, 0.6, 2 / 3, 1, 1.1, 1.5, 2, 2, 2.5, 3)


def _resize(d, mode, dtype):
    d.since(19)
    transform = d.pick(*_TRANSFORMS)
    rank = d.pick(2, 4, 4) if mode == "cubic" else d.pick(2, 3, 4, 4, 5)
    axes = list(range(rank))[-(2 + rank % 2) :]
    if rank == 4 and mode != "cubic" and d.pick(0, 0, 0, 1):
        axes = [1, 2]
    shape = [d.size(1, 9) if axis in axes else d.pick(1, 2, 3) for axis in range(rank)]
    named = d.pick(None, None, d.form.sample(axes, len(axes)))
    listed = named or range(rank)
    region = scales = sizes = policy = None
    if transform == "tf_crop_and_resize":
        starts = [d.form.uniform(-0.2, 0.5) if axis in axes else 0 for axis in listed]
        ends = [d.form.uniform(0.5, 1.2) if axis in axes else 1 for axis in listed]
        region = d.constant(starts + ends, "float32")
    if d.flag():
        chosen = [d.data.choice(_SCALES) if axis in axes else 1 for axis in listed]
        scales = d.argument(chosen, "float32")
    else:
        sizes = d.argument([d.number(1, 14) if axis in axes else shape[axis] for axis in listed])
        policy = named and d.pick(None, "not_larger", "not_smaller")
    return d.node(
        "Resize",
        d.reals(shape) if dtype == "float32" else d.tensor(shape, dtype),
        *(region, scales, sizes),
        mode=mode,
        axes=named,
        keep_aspect_ratio_policy=policy,
        coordinate_transformation_mode=transform,
        nearest_mode=d.pick(None, "round_prefer_ceil", "floor", "ceil"),
        cubic_coeff_a=d.maybe(-0.5),
        extrapolation_value=d.maybe(7.0),
        # With it, onnxruntime clamps an int8 at 0, and rounds an int32 unlike a uint8.
        antialias=int(mode != "nearest" and not dtype.startswith("int")) * d.pick(0, 0, 1),
        exclude_outside=int(mode == "cubic") * d.flag(),
    )


@generator
def resizes(d):
    _resize(d, d.pick("nearest", "linear", "cubic"), "float32")


@generator
def integer_resizes(d):
    """A rounding that differs in the last bit can change an interpolated integer by 1."""
    mode = d.pick("nearest", "linear")
    d.node("Cast", _resize(d, mode, d.pick("uint8", "int8", "int32")), to=TensorProto.FLOAT)
    d.margins = {"atol": int(mode == "linear")}


@generator
def old_resizes(d):
    operator, d.opset = d.pick(("Upsample", 7), ("Upsample", 9), ("Resize", 10), ("Resize", 11))
    scales = [1, 1, *d.form.choices([it for it in _SCALES if it >= 1 or d.opset > 9], k=2)]
    x = d.reals([d.size(1, 2), d.size(1, 3), *image_sides(d, 2)])
    mode = d.pick("nearest", "linear")
    given = d.constant(scales, "float32")
    if d.opset == 7:
        d.node(operator, x, mode=mode, scales=[*map(float, scales)])
    elif d.opset < 11:
        d.node(operator, x, given, mode=mode)
    else:
        transform = d.maybe("tf_half_pixel_for_nn")
        region = d.constant([], "float32")
        d.node(operator, x, region, given, mode=mode, coordinate_transformation_mode=transform)


def _coordinates(d, shape, reach):
    """Quarters fall on pixels and on the ties between them."""
    values = d.data.uniform(-reach, reach, shape).astype("float32")
    return d.tensor(shape, values=np.round(values * 4) / 4 if d.number(0, 1) else values)


@generator
def grid_samples(d):
    rank = d.pick(2, 2, 3)
    d.since(16 if rank == 2 else 20)
    mode = d.pick("nearest", "linear", "cubic" if rank == 2 else "linear")
    batch = d.size(1, 2)
    d.node(
        "GridSample",
        d.reals([batch, d.size(1, 3), *image_sides(d, rank)]),
        d.spoilt(_coordinates(d, [batch, *image_sides(d, rank), rank], d.pick(1, 1.5, 6))),
        mode="bi" + mode if d.opset < 20 and mode != "nearest" else mode,
        align_corners=d.flag(),
        padding_mode=d.pick(None, "border", "reflection"),
    )


@generator
def affine_grids(d):
    d.since(20)
    rank = d.pick(2, 3)
    batch = d.size(1, 3)
    size = d.argument([batch, 3, *image_sides(d, rank)])
    d.node("AffineGrid", d.reals([batch, rank, rank + 1]), size, align_corners=d.flag())


@generator
def deformed_convolutions(d):
    d.since(19)
    taps = d.numbers(2, 1, 3)
    groups, offset_groups = d.numbers(2, 1, 3)
    depth = offset_groups * d.pick(1, 2)
    filters = groups * d.pick(1, 4)
    batch = d.size(1, 2)
    sides = image_sides(d, 2, 3)
    attributes = movement(d, taps, may_pad_itself=False)
    places = [*map(d.sum, window_places(sides, taps, attributes))]
    samples = offset_groups * math.prod(taps)
    d.node(
        "DeformConv",
        d.reals([batch, groups * depth, *sides]),
        d.real_weight([filters, depth, *taps]),
        d.spoilt(_coordinates(d, [batch, 2 * samples, *places], 3)),
        d.maybe(d.real_weight([filters])),
        d.maybe(d.reals([batch, samples, *places])),
        group=groups,
        offset_group=offset_groups,
        **attributes,
    )


@generator
def regions(d):
    """The corners may lie outside the image, or be swapped."""
    batch = d.size(1, 3)
    count = d.size()
    x = d.reals([batch, d.size(1, 3), *image_sides(d, 2)])
    corners = d.data.uniform(d.pick(-4, -60), d.pick(14, 70), (count, 4)).astype("float32")
    corners = corners if d.is_odd() else np.sort(corners, 1)
    images = d.data.integers(-d.is_odd(), max(batch, 1) + d.is_odd(), count)
    scale = d.pick(None, 0.25, 0.7)
    if d.pick(0, 0, 1):
        rows = d.tensor([count, 5], values=np.column_stack([images, corners]).astype("float32"))
        d.node("MaxRoiPool", x, rows, pooled_shape=d.numbers(2, 1, 4), spatial_scale=scale)
        return
    d.since(10)
    d.node(
        "RoiAlign",
        x,
        d.tensor([count, 4], values=corners),
        d.tensor([count], values=images),
        mode=d.pick("avg", "max"),
        output_height=d.pick(None, 2, 3),
        output_width=d.pick(None, 2, 4),
        sampling_ratio=d.pick(0, 1, 3),
        spatial_scale=scale,
        coordinate_transformation_mode=d.maybe("output_half_pixel") if d.opset >= 16 else None,
    )


@generator
def suppressions(d):
    d.since(10)
    images = d.size(1, 2)
    count = d.size(1, d.pick(6, 70))
    limits = [
        d.argument([d.number(-1, d.pick(4, 99, 2**62))]),
        d.argument([d.data.uniform(0, 1.05)], "float32"),
        d.argument(d.values([1], "float32"), "float32"),
    ]
    d.node(
        "NonMaxSuppression",
        d.reals([images, count, 4], d.pick(-1, 0)),
        d.pick(d.reals, d.tensor)([images, d.size(1, 3), count]),
        *limits[: d.pick(0, 1, 2, 2, 3, 3, 3, 3)],
        center_point_box=d.flag(),
    )
