"""Quantised operators against onnxruntime.

Its products of uint8 and int8 saturate on AVX2, so int8 weights have 7 bits here.
test_integer_kernels.py has the full range, against numpy.
"""

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto

from compiler.tests.harness import (
    RunError,
    assert_matches,
    compiled,
    floats,
    make_model,
    node,
    on_onnxruntime,
)
from dlr_compile._errors import CompileError

MICROSOFT = {"domain": "com.microsoft"}
BYTES = ["uint8", "int8"]


def codes(dtype, *shape, bits=8):
    low = 0 if np.dtype(dtype).name.startswith("u") else -(2 ** (bits - 1))
    return np.random.default_rng((*shape, bits)).integers(low, low + 2**bits, shape).astype(dtype)


def scales(*shape, size=0.02):
    return np.asarray((floats(*shape) + 2) * size, "float32")


def coding(name, dtype, scale, offset=0):
    middle = 128 if dtype == "uint8" else 0
    return {f"{name}s": np.float32(scale), f"{name}z": np.array(middle + offset, dtype)}


def assert_within_a_step(model, *input_sets, share=0.02):
    """A value that falls next to a tie may round either way."""
    ours = compiled(model)
    theirs = on_onnxruntime(model)
    for inputs in input_sets:
        for output, a, b in zip(model.graph.output, ours(inputs), theirs(inputs), strict=True):
            assert (a.dtype, a.shape) == (b.dtype, b.shape), output.name
            distances = np.abs(a.astype("int64") - b)
            assert distances.max(initial=0) <= 1, output.name
            assert distances.sum() <= 1 + share * a.size, output.name
    return ours


@pytest.mark.parametrize("dtype", [*BYTES, "uint16", "int16"])
def test_ties_go_to_the_even_code_and_the_rest_saturates(dtype):
    extremes = [np.inf, -np.inf, 1e30, -1e30, 3e9, -3e9, 70000, -70000, -0.0]
    inputs = {"x": np.array([*np.arange(-300, 300) / 4, *extremes], "float32")}
    weights = {"s": np.float32(0.5), "z": np.array(3, dtype)}
    nodes = [node("QuantizeLinear", "x s z", "q"), node("QuantizeLinear", "x s", "plain")]
    assert_matches(make_model(nodes, inputs, weights), inputs)


def test_nan_gets_the_lowest_code():
    inputs = {"x": np.full(40, np.nan, "float32")}
    model = make_model(node("QuantizeLinear", "x s z"), inputs, {"s": scales(), "z": np.int8(3)})
    assert (compiled(model)(inputs)[0] == -128).all()


@pytest.mark.parametrize("real", ["float32", "float16"])
@pytest.mark.parametrize("dtype", [*BYTES, "int16"])
def test_scales_for_an_axis_or_a_block(real, dtype):
    forms = {"first": (1, 0, [5]), "last": (-1, 0, [7]), "block": (-1, 3, [3, 5, 3])}
    nodes = []
    weights = {}
    for name, (axis, size, shape) in forms.items():
        weights[f"{name}s"] = scales(*shape, size=0.004).astype(real)
        weights[f"{name}z"] = codes(dtype, *shape, bits=6)
        for operator, x in (("QuantizeLinear", "x"), ("DequantizeLinear", "q")):
            names = f"{x} {name}s {name}z"
            nodes.append(node(operator, names, name + x, axis=axis, block_size=size))
    inputs = {"x": floats(3, 5, 7, dtype=real), "q": codes(dtype, 3, 5, 7)}
    shapes = {"x": ["a", "b", "c"], "q": ["d", "e", "f"]}
    run = assert_matches(make_model(nodes, inputs, weights, shapes), inputs)
    for name, shape in (("x", (3, 6, 7)), ("q", (3, 5, 10)), ("q", (4, 5, 7))):
        with pytest.raises(RunError, match="the scale"):
            run(inputs | {name: np.zeros(shape, inputs[name].dtype)})


@pytest.mark.parametrize(
    "name", ["int4", "uint4", "float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2"]
)
def test_weights_of_narrow_types(name):
    dtype = np.dtype(getattr(ml_dtypes, name))
    weights = {"w": codes("int8", 37, 9, bits=4).astype(dtype), "v": floats(37, 9) * 20}
    weights |= {"s": scales(9), "bs": scales(3, 9), "z": np.zeros(9).astype(dtype)}
    nodes = [
        node("DequantizeLinear", "w s z", "by_column"),
        node("QuantizeLinear", "v s z", "coded"),
        node("DequantizeLinear", "coded s z", "rounded"),
        node("MatMul", "x by_column", "a"),
        node("MatMul", "x rounded", "b"),
    ]
    if "int" in name:
        weights["bz"] = codes("int8", 3, 9, bits=4).astype(dtype)
        nodes.append(node("DequantizeLinear", "w bs bz", "by_block", axis=0, block_size=16))
        nodes.append(node("MatMul", "x by_block", "c"))
    inputs = {"x": floats(3, 37)}
    assert_matches(make_model(nodes, inputs, weights), inputs, atol=1e-4)


def test_activations_of_a_narrow_type_are_refused():
    nodes = [
        node("QuantizeLinear", "x s", "q", output_dtype=TensorProto.INT4),
        node("DequantizeLinear", "q s"),
    ]
    with pytest.raises(CompileError, match="quantise activations to 8 or 16-bit integers"):
        compiled(make_model(nodes, {"x": floats(4)}, {"s": scales()}))


def test_dynamic_quantisation():
    x = floats(3, 50)
    samples = [x, np.abs(x), -np.abs(x) - 1, x * 0, x[:1, :1], x * 1e20]
    model = make_model(node("DynamicQuantizeLinear", "x", "q s z"), {"x": x}, {}, {"x": ["a", "b"]})
    run = assert_matches(model, *({"x": it} for it in samples), atol=0)
    assert [it.tolist() for it in run({"x": x[:0]})] == [[], 1.0, 0]


@pytest.mark.parametrize("dtype", BYTES)
def test_products(dtype):
    weights = {"w": codes("int8", 20, 9, bits=7), "ws": scales(9), "wz": codes("int8", 9, bits=3)}
    weights |= {"one": np.int8(1), "turned": weights["w"].T, "sums": codes("int32", 9, bits=12)}
    weights |= coding("a", dtype, 0.02, 5) | coding("y", dtype, 0.3, -7) | {"bias": floats(9)}
    nodes = [
        node("MatMulInteger", "a w az wz", "by_column"),
        node("MatMulInteger", "a w", "no_zeros"),
        node("MatMulInteger", "a b az one", "no_weights"),
        node("QLinearMatMul", "a as az w ws wz ys yz", "requantised"),
        node("QLinearMatMul", "a as az b as one ys yz", "batched"),
        node("Flatten", "a", "rows", axis=2),
        node("QGemm", "rows as az turned ws wz sums ys yz", "gemm", transB=1, **MICROSOFT),
    ]
    float_nodes = [
        nodes[-2],
        node("QGemm", "rows as az w ws wz sums", "gemm", alpha=0.5, **MICROSOFT),
        node("MatMulIntegerToFloat", "a w as ws az wz bias", "to_float", **MICROSOFT),
        node("DynamicQuantizeMatMul", "x w ws wz bias", "dynamic", **MICROSOFT),
    ]
    sets = [
        {"a": codes(dtype, n, m, 20), "b": codes("int8", n, 20, 3, bits=7), "x": floats(n, m, 20)}
        for n, m in ((2, 7), (1, 1), (3, 0), (1, 40))
    ]
    shapes = {"a": ["n", "m", 20], "b": ["n", 20, 3], "x": ["n", "m", 20]}
    assert_within_a_step(make_model(nodes, sets[0], weights, shapes), *sets, share=0)
    assert_matches(make_model(float_nodes, sets[0], weights, shapes), *sets)


def test_a_zero_point_for_each_row():
    inputs = {"a": codes("uint8", 5, 8), "z": codes("uint8", 5)}
    w = codes("int8", 8, 3)
    run = compiled(make_model(node("MatMulInteger", "a w z"), inputs, {"w": w}, {"z": ["rows"]}))
    assert np.array_equal(run(inputs)[0], (inputs["a"].astype(int) - inputs["z"][:, None]) @ w)
    with pytest.raises(RunError, match="zero points to be 5, found 4"):
        run(inputs | {"z": inputs["z"][:4]})


@pytest.mark.parametrize("dtype", BYTES)
def test_convolutions(dtype):
    weights = {"w": codes("int8", 6, 2, 3, 2, bits=7), "ws": scales(6), "wz": np.int8(0)}
    weights |= coding("x", dtype, 0.02, 9) | coding("y", dtype, 0.2, -20)
    weights["bias"] = codes("int32", 6, bits=12)
    window = {"group": 2, "strides": [2, 1], "pads": [1, 0, 2, 1]}
    coded = "xs xz w ws wz ys yz"
    nodes = [
        node("ConvInteger", "x w xz", "sums", **window),
        node("QLinearConv", f"x {coded} bias", "biased", **window),
        node("QLinearConv", f"x {coded}", "same", group=2, auto_pad="SAME_LOWER"),
        node("Transpose", "x", "pixels", perm=[0, 2, 3, 1]),
        node("QLinearConv", f"pixels {coded}", "last", channels_last=1, **window, **MICROSOFT),
    ]
    sets = [{"x": codes(dtype, n, 4, h, w)} for n, h, w in ((2, 9, 8), (1, 1, 1))]
    model = make_model(nodes, sets[0], weights, {"x": ["n", 4, "h", "w"]})
    assert_within_a_step(model, *sets, share=0)


@pytest.mark.parametrize("dtype", BYTES)
def test_the_qlinear_operators_of_onnxruntime(dtype):
    weights = coding("a", dtype, 0.031, 9) | coding("b", dtype, 0.017, -4)
    weights |= coding("y", dtype, 0.043, 2) | coding("p", dtype, 1 / 256, -128)
    window = {"kernel_shape": [3, 2], "pads": [1, 1, 1, 0], "strides": [2, 1]}
    forms = [
        ("Add", "a as az b bs bz ys yz", {}),
        ("Mul", "a as az b bs bz ys yz", {}),
        ("Sigmoid", "a as az ps pz", {}),
        ("LeakyRelu", "a as az ys yz", {"alpha": 0.2}),
        ("Concat", "ys yz a as az b bs bz", {"axis": -1}),
        ("Where", "mask a as az b bs bz ys yz", {}),
        ("AveragePool", "a as az ys yz", window),
        ("AveragePool", "a as az ys yz", window | {"count_include_pad": 1, "channels_last": 1}),
        ("GlobalAveragePool", "a as az ys yz", {"channels_last": 0}),
        ("GlobalAveragePool", "a as az ys yz", {"channels_last": 1}),
        ("Softmax", "a as az ps pz", {"axis": 1, "opset": 13}),
        ("Softmax", "a as az ps pz", {"axis": 2, "opset": 11}),
    ]
    nodes = [
        node(f"QLinear{name}", inputs, f"{name}{number}", **attributes, **MICROSOFT)
        for number, (name, inputs, attributes) in enumerate(forms)
    ]
    sets = [
        {"a": codes(dtype, 2, 5, h, w), "b": codes(dtype, 2, 5, h, 1), "mask": floats(w) > 0}
        for h, w in ((6, 7), (3, 2))
    ]
    shapes = {"a": [2, 5, "h", "w"], "b": [2, 5, "h", 1], "mask": ["w"]}
    assert_within_a_step(make_model(nodes, sets[0], weights, shapes), *sets)


@pytest.mark.parametrize("bits", [2, 4, 8])
def test_weights_in_blocks_of_a_few_bits(bits):
    form = {"K": 70, "N": 5, "bits": bits, "block_size": 32, **MICROSOFT}
    weights = {"w": codes("uint8", 5, 3, 4 * bits), "s": scales(5, 3), "bias": floats(5)}
    weights |= {"z": codes("uint8", 5, -(-3 * bits // 8)), "real": scales(5, 3, size=2)}
    nodes = [
        node("MatMulNBits", "x w s", "plain", **form),
        node("MatMulNBits", "x w s z - bias", "packed", **form),
    ]
    if bits == 4:
        nodes.append(node("MatMulNBits", "x w s real", "unpacked", **form))
    sets = [{"x": floats(2, rows, 70)} for rows in (3, 1)]
    assert_matches(make_model(nodes, sets[0], weights, {"x": [2, "rows", 70]}), *sets, atol=1e-4)


def between_codes(operator, inputs, output, **attributes):
    """The operator as a quantiser writes it. `NAME` has codes, and `NAME_real` their values."""
    reals = " ".join(f"{name}_real" if name.isalpha() else name for name in inputs.split())
    return [
        node(operator, reals, f"{output}_exact", **attributes),
        node("QuantizeLinear", f"{output}_exact {output}s {output}z", output),
        node("DequantizeLinear", f"{output} {output}s {output}z", f"{output}_real"),
    ]


@pytest.mark.parametrize("dtype", BYTES)
def test_a_network_between_quantize_and_dequantize_runs_on_integers(dtype):
    steps = {"x": 0.011, "conv": 0.13, "gate": 1 / 255, "silu": 0.07, "pool": 0.07, "big": 0.07}
    steps |= {"both": 0.09, "sum": 0.17, "dense": 2.9}
    weights = {"w": codes("int8", 8, 3, 3, 3), "ws": scales(8), "v": codes("uint8", 4, 10)}
    weights |= {"b": codes("int32", 8, bits=12), "bs": weights["ws"] * np.float32(steps["x"])}
    weights |= coding("v", "uint8", 0.02, 11) | {"by_2": np.array([1, 1, 2, 2], "float32")}
    for number, (name, step) in enumerate(steps.items()):
        weights |= coding(name, dtype, step, -128 if name == "gate" else number // 6)
    nodes = [
        node("DequantizeLinear", "x xs xz", "x_real"),
        node("DequantizeLinear", "w ws", "w_real", axis=0),
        node("DequantizeLinear", "b bs", "b_real", axis=0),
        node("DequantizeLinear", "v vs vz", "v_real"),
        *between_codes("Conv", "x w b", "conv", pads=[1, 1, 1, 1]),
        *between_codes("Sigmoid", "conv", "gate"),
        *between_codes("Mul", "conv gate", "silu"),
        *between_codes("MaxPool", "silu", "pool", kernel_shape=[2, 2], strides=[2, 2]),
        *between_codes("Resize", "pool - by_2", "big"),
        *between_codes("Concat", "big silu", "both", axis=1),
        *between_codes("Add", "big silu", "sum"),
        *between_codes("MatMul", "both v", "dense"),
    ]
    sets = [{"x": codes(dtype, n, 3, 10, 4)} for n in (2, 1)]
    model = make_model(nodes, sets[0], weights, {"x": ["n", 3, 10, 4]}, outputs=["sum", "dense"])
    kernels = " ".join(assert_within_a_step(model, *sets).kernels)
    assert all(f"integer_{name}" in kernels for name in ("conv", "max_pool", "matmul"))
    assert "quantise" not in kernels
    assert "concatenate" not in kernels
