"""Weights that stay packed in 2, 4 or 8 bits, on each core, against numpy."""

import numpy as np
import pytest
from ml_dtypes import int4

from compiler.tests.cores import kinds
from compiler.tests.harness import (
    RunError,
    assert_matches,
    compile_into,
    compiled,
    floats,
    ints,
    make_model,
    node,
)
from compiler.tests.test_integer_kernels import PLATFORMS, running

INSTRUCTIONS = {
    "avx2": "pmaddubsw",
    "avx512": "pmaddubsw",
    "vnni": "vpdpbusd",
    "sdot": "sdot",
    "smmla": "sdot",
}
RANDOM = np.random.default_rng(0)


def packed(fields, bits):
    """Packs the last axis from the low bits up, as MatMulNBits stores it."""
    per_byte = 8 // bits
    padded = np.pad(fields, [(0, 0), (0, -fields.shape[1] % per_byte)])
    return sum(padded[:, n::per_byte] << (n * bits) for n in range(per_byte)).astype("uint8")


def rounded(x, block):
    """Each block in 127 steps of its largest magnitude, as onnxruntime's level 4 has it."""
    parts = np.split(x, range(block, x.shape[-1], block), -1)
    peaks = [np.maximum(np.abs(part).max(-1, keepdims=True, initial=0), 1e-30) for part in parts]
    steps = (
        np.rint(it * (127 / peak)) * (peak / 127) for it, peak in zip(parts, peaks, strict=True)
    )
    return np.concatenate([*steps], -1)


class Layer:
    """A MatMulNBits on the input `x`, with weights over their whole range."""

    def __init__(self, name, depth, columns, bits, block, level, zero_points=None):
        count = -(-depth // block)
        fields = RANDOM.integers(0, 2**bits, (columns, count * block))
        fields[0] = 2**bits - 1
        scales = RANDOM.uniform(-1, 1, (columns, count)).astype("float32")
        self.weights = {
            f"{name}_w": packed(fields, bits).reshape(columns, count, -1),
            f"{name}_s": scales,
        }
        zeros = np.full(scales.shape, 2 ** (bits - 1))
        if zero_points == "packed":
            zeros = RANDOM.integers(0, 2**bits, scales.shape)
            self.weights[f"{name}_z"] = packed(zeros, bits)
        elif zero_points == "float":
            zeros = self.weights[f"{name}_z"] = np.float32(RANDOM.uniform(0, 2**bits, scales.shape))
        real = (fields - zeros.repeat(block, 1)) * scales.repeat(block, 1).astype("float64")
        self._matrix = real[:, :depth].T
        self._block = block if level == 4 and bits > 2 and block <= 256 else None
        self.name = name
        form = {
            "K": depth,
            "N": columns,
            "bits": bits,
            "block_size": block,
            "accuracy_level": level,
        }
        inputs = " ".join(["x", *self.weights])
        self.node = node("MatMulNBits", inputs, name, domain="com.microsoft", **form)

    def assert_right(self, x, found):
        left = rounded(x, self._block) if self._block else x
        # A sum's rounding follows its terms.
        allowed = 1e-5 * (np.abs(left) @ (np.abs(self._matrix) + 1))
        assert found.shape == (len(x), self._matrix.shape[1])
        assert (np.abs(found - left @ self._matrix) <= allowed).all(), self.name


def model_of(layers, x):
    weights = {name: array for layer in layers for name, array in layer.weights.items()}
    shapes = {"x": ["rows", x.shape[1]]}
    return make_model([layer.node for layer in layers], {"x": x}, weights, shapes)


@pytest.mark.parametrize("core", PLATFORMS)
def test_every_kernel(core, tmp_path):
    depth = 75
    layers = [
        Layer("bytes_4", depth, 37, bits=4, block=32, level=4),
        Layer("bytes_8", depth, 3, bits=8, block=64, level=4, zero_points="packed"),
        Layer("floats_4", depth, 5, bits=4, block=16, level=0, zero_points="packed"),
    ]
    with running(model_of(layers, floats(1, depth)), PLATFORMS[core], tmp_path) as run:
        for rows in (1, 2, 15):
            x = floats(rows, depth)
            # With the largest weights, equal terms make the largest sums.
            x[0] = 1
            found = run({"x": x})
            for layer in layers:
                layer.assert_right(x, found[layer.name])
    instruction = INSTRUCTIONS.get(core, "widening")
    assert all(f"_{bits}bit_{instruction}_" in run.kernels for bits in (4, 8))
    assert run.kernels.count("dlr_blockwise_dense") == len(layers)
    assert "dequantise" not in run.kernels


@pytest.mark.parametrize(
    ("bits", "block", "level", "zero_points"),
    [
        (4, 16, 4, "packed"),
        (4, 128, 4, "float"),
        (4, 256, 4, None),
        (8, 32, 4, None),
        (8, 32, 1, "packed"),
        (4, 512, 4, None),
        (4, 64, 2, "float"),
        (2, 32, 4, "packed"),
    ],
)
def test_each_block_level_and_kind_of_zero_point(bits, block, level, zero_points):
    layer = Layer("y", 600, 19, bits, block, level, zero_points)
    x = floats(7, 600) * np.float32(10) ** RANDOM.integers(-6, 6, (7, 1), "int8")
    x[1, :block] = 0
    model = compiled(model_of([layer], x))
    layer.assert_right(x, model({"x": x})[0])
    assert kinds(model) == ["blockwise_dense"]


def test_a_value_that_is_not_finite_spoils_only_its_own_row():
    layer = Layer("y", 64, 8, bits=4, block=32, level=4)
    x = floats(4, 64)
    x[1, 3] = np.nan
    x[2, 40] = np.inf
    (found,) = compiled(model_of([layer], x))({"x": x})
    assert not np.isfinite(found[1:3]).any()
    layer.assert_right(x[::3], found[::3])


@pytest.mark.parametrize("block_size", [0, 12, 32])
@pytest.mark.parametrize("is_transposed", [False, True])
def test_dequantize_linear_before_a_product(block_size, is_transposed):
    values = RANDOM.integers(-8, 8, (70, 21)).astype(int4 if block_size else "int8")
    scales = floats(-(-70 // block_size), 21) if block_size else floats(21)
    axis = 0 if block_size else 1
    if is_transposed:
        values, scales, axis = values.T, scales.T, 1 - axis
    nodes = [
        node("DequantizeLinear", "w s", "real", axis=axis, block_size=block_size),
        node("Gemm", "x real bias", transB=int(is_transposed)),
    ]
    inputs = {"x": floats(5, 70)}
    model = make_model(nodes, inputs, {"w": values, "s": scales, "bias": floats(21)})
    assert kinds(assert_matches(model, inputs)) == ["blockwise_dense"]


def test_an_embedding_that_the_last_layer_shares_is_stored_once(tmp_path):
    layer = Layer("y", 96, 1000, bits=4, block=32, level=0)
    nodes = [
        node("Reshape", "y_w form", "table"),
        node("GatherBlockQuantized", "table ids y_s", "x", domain="com.microsoft", block_size=32),
        layer.node,
    ]
    inputs = {"ids": ints(999, 0, -3, 17)}
    model = make_model(nodes, inputs, {**layer.weights, "form": ints(1000, 48)})
    run = assert_matches(model, inputs, atol=1e-3)
    assert kinds(run) == ["blockwise_dense", "blockwise_look_up"]
    with pytest.raises(RunError, match="expected an index from -1000 to 999, found 1000"):
        run({"ids": ints(1, 2, 3, 1000)})
    compile_into(tmp_path, model)
    given = sum(array.nbytes for array in layer.weights.values())
    assert (tmp_path / "code.ro").stat().st_size < 1.1 * given
