"""What exporters write, in the forms that an importer most easily reads by an older opset."""

import numpy as np
import pytest
from onnx import TensorProto

from compiler.tests.harness import (
    RunError,
    assert_matches,
    compiled,
    floats,
    ints,
    make_model,
    node,
)


def _resize(factor, **attributes):
    scales = np.float32([1, 1, factor, factor])
    return node("Resize", "x - scales", **attributes), {"scales": scales}


def _pool(operator, side, **attributes):
    return node(operator, "x", kernel_shape=[side] * 2, strides=[side] * 2, **attributes), {}


# Each has its nodes and their weights.
ON_IMAGES = {
    "a mean over two axes": (node("ReduceMean", "x axes"), {"axes": ints(2, 3)}),
    "a maximum over an open axis": (node("ReduceMax", "x axes"), {"axes": ints(1, 3)}),
    "a classifier's head": (
        [
            node("ReduceMean", "x axes", "mean"),
            node("Reshape", "mean flat", "rows", allowzero=1),
            node("Gemm", "rows w b", transB=1),
        ],
        {"axes": ints(-1, -2), "flat": ints(1, 2), "w": floats(10, 2), "b": floats(10)},
    ),
    "unit vectors": (
        [node("ReduceL2", "x axes", "length"), node("Div", "x length")],
        {"axes": ints(1)},
    ),
    "the nearest pixel": _resize(1.5, mode="nearest"),
    "the pixel before": _resize(2.5, mode="nearest", nearest_mode="floor"),
    "a linear resize to no whole size": _resize(1.5, mode="linear"),
    "antialiasing": (
        node("Resize", "x - - size", mode="linear", antialias=1),
        {"size": ints(1, 2, 4, 4)},
    ),
    "regions at half pixels": (
        node("RoiAlign", "x boxes images", output_height=3, output_width=3, sampling_ratio=2),
        {"boxes": np.float32([[1, 1, 7, 8], [2.5, 3, 6, 5]]), "images": ints(0, 0)},
    ),
    "a window that starts in the padding": _pool("AveragePool", 3, pads=[1] * 4, ceil_mode=1),
    "a norm of odd degree": _pool("LpPool", 2, p=1),
    "an approximate Gelu": (node("Gelu", "x", approximate="tanh"), {}),
    "a lower bound alone": (node("Clip", "x bound"), {"bound": np.float32(0)}),
    "an upper bound alone": (node("Clip", "x - bound"), {"bound": np.float32(0)}),
    "no kernel": (node("Dropout", "x"), {}),
    "columns of features": (
        [
            node("Conv", "x w", "features"),
            node("MaxPool", "features", "pooled", kernel_shape=[2, 1], strides=[2, 1]),
            node("Conv", "pooled mix", "mixed"),
            node("Reshape", "mixed columns"),
        ],
        {"w": floats(8, 2, 3, 3), "mix": floats(4, 8, 1, 1), "columns": ints(1, 4, -1)},
    ),
    "a reversal up to the largest integer": (
        node("Slice", "x last end last last"),
        {"last": ints(-1), "end": ints(2**63 - 1)},
    ),
}


@pytest.mark.parametrize("shapes", [{}, {"x": [1, 2, "height", "width"]}], ids=["fixed", "open"])
@pytest.mark.parametrize("name", ON_IMAGES)
def test_on_images(name, shapes):
    nodes, weights = ON_IMAGES[name]
    sides = [(5, 11), (8, 8), (7, 3)] if shapes else [(5, 11)]
    sets = [{"x": 4 * floats(1, 2, *it)} for it in sides]
    assert_matches(make_model(nodes, sets[0], weights, shapes, opset=20), *sets)


def test_float16_is_rounded_by_a_cast_and_not_between_two_operators():
    nodes = [
        node("Add", "x one", "sum"),
        node("Where", "yes sum one", "chosen"),
        node("Log", "chosen", "small"),
        node("Cast", "wide", "narrow", to=TensorProto.FLOAT16),
        node("Sub", "narrow one", "nothing"),
    ]
    inputs = {"x": np.float16([1e-4]), "wide": np.float32([1.0001]), "yes": np.array([True])}
    small, nothing = compiled(make_model(nodes, inputs, {"one": np.float16(1)}))(inputs)
    assert (small[0], nothing[0]) == (pytest.approx(1e-4, rel=2e-3), 0)


def test_softplus_does_not_overflow():
    inputs = {"x": np.float32([-1e30, -100, -20, 0, 20, 89, 100, 1e30])}
    assert_matches(make_model(node("Softplus", "x"), inputs), inputs)


@pytest.mark.parametrize("zero", [np.int8(0), np.int8(-3), np.uint8(129)])
def test_quantising_rounds_ties_to_even_before_it_adds_the_zero_point(zero):
    inputs = {"x": np.arange(-300, 300, dtype="float32") / 4}
    weights = {"step": np.float32(0.5), "zero": zero}
    assert_matches(make_model(node("QuantizeLinear", "x step zero"), inputs, weights), inputs)


def test_dynamic_quantisation_mixes_signs_at_any_size():
    nodes = [
        node("DynamicQuantizeLinear", "x", "bytes step zero"),
        node("MatMulInteger", "bytes w zero", "sum"),
        node("Cast", "sum", "real", to=TensorProto.FLOAT),
        node("Mul", "real step"),
    ]
    weights = {"w": (63 * floats(16, 8)).astype("int8")}
    sets = [{"x": floats(*sizes, 16)} for sizes in ((1, 4), (2, 7))]
    assert_matches(make_model(nodes, sets[0], weights, {"x": ["batch", "tokens", 16]}), *sets)


@pytest.mark.parametrize("direction", ["forward", "bidirectional"])
def test_an_lstm_stops_each_sequence_at_its_own_length(direction):
    count = 1 + (direction == "bidirectional")
    layer = node("LSTM", "x w r - lengths", "y h c", hidden_size=4, direction=direction)
    weights = {"w": floats(count, 16, 3), "r": floats(count, 16, 4)}
    sets = [
        {"x": floats(max(lengths), len(lengths), 3), "lengths": ints(*lengths, dtype="int32")}
        for lengths in ((5, 2, 1), (0, 3))
    ]
    shapes = {"x": ["steps", "batch", 3], "lengths": ["batch"]}
    run = assert_matches(make_model(layer, sets[0], weights, shapes), *sets)
    with pytest.raises(RunError, match="a sequence length from 0 to 3, found 4"):
        run(sets[1] | {"lengths": ints(4, 1, dtype="int32")})
