"""The integer kernels of each core against numpy, over the whole range of bytes. All is exact."""

import itertools
import re
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest

from compiler.tests.harness import compile_into, compiled, make_model, node
from compiler.tests.portable_x86 import portable
from dlr_compile._check import executors
from dlr_compile._check.runner import started
from dlr_compile._codegen.objects import write_objects
from dlr_compile._codegen.target import Feature
from dlr_compile._export import library
from dlr_compile._kernels.integer.weights import PackedWeights
from dlr_compile._recipes import platforms

AVX2 = platforms.X86_64_V3
PLATFORMS = {
    "avx2": AVX2,
    "sse2": platforms.X86_64,
    "avx512": replace(AVX2, target=platforms.X86_64_V4.target),
    "vnni": replace(AVX2, target=platforms.X86_64_V4_VNNI.target),
    "neon": platforms.AARCH64,
    "sdot": platforms.AARCH64_DOTPROD,
    "smmla": platforms.AARCH64_I8MM,
    "armv7": platforms.ARMV7,
}
# For each of those, the instructions of its integer products and of its look-ups.
INSTRUCTIONS = {
    "avx2": {"pmaddubsw_x2", "pmaddubsw", "pmaddwd", "pshufb"},
    "sse2": {"pmaddwd", "scalar"},
    "avx512": {"pmaddubsw_x2", "pmaddubsw", "pmaddwd", "pshufb"},
    "vnni": {"vpdpbusd", "vpdpwssd", "pshufb"},
    "neon": {"smull", "widening", "tbx"},
    "sdot": {"sdot", "tbx"},
    "smmla": {"smmla", "tbx"},
    "armv7": {"smull", "widening", "scalar"},
}
RANDOM = np.random.default_rng(0)


def integers(dtype, *shape):
    limits = np.iinfo(dtype)
    return RANDOM.integers(limits.min, limits.max, shape, endpoint=True).astype(dtype)


def mostly_small(largest, *shape):
    """Weights that are mostly small, with a few at the limit side by side."""
    weights = np.clip(RANDOM.normal(0, largest / 8, shape), -largest, largest).astype("int8")
    weights[8:12, 0] = largest
    weights[16:20, -1] = -largest - 1
    return weights


def convolved(image, weights, pads=(0, 0, 0, 0), strides=(1, 1), dilations=(1, 1), group=1):
    padded = np.pad(image, [(0, 0), (0, 0), pads[::2], pads[1::2]])
    spans = [(taps - 1) * step + 1 for taps, step in zip(weights.shape[2:], dilations, strict=True)]
    windows = np.lib.stride_tricks.sliding_window_view(padded, spans, (2, 3))
    windows = windows[:, :, :: strides[0], :: strides[1], :: dilations[0], :: dilations[1]]
    pairs = zip(np.split(windows, group, 1), np.split(weights, group), strict=True)
    return np.concatenate([np.einsum("nchwij,fcij->nfhw", *pair) for pair in pairs], 1)


def less_zero_point(array, zero):
    return array.astype("int64") - zero


def requantised(values, zero):
    limits = np.iinfo(zero.dtype)
    return np.clip(np.rint(values) + zero, limits.min, limits.max).astype(zero.dtype)


@contextmanager
def loaded(model, platform, folder):
    """As `compiled`, for any platform."""
    if platform.architecture == "x86_64":
        with pytest.MonkeyPatch.context() as patch:
            if platform.target.has(Feature.AVX512):
                # AVX-512's kernels are assembled for AVX2, with functions for its instructions.
                patch.setattr(
                    library,
                    "write_objects",
                    lambda modules, _, at: write_objects(
                        [*map(portable, modules)], AVX2.target, at
                    ),
                )
            yield compiled(model, platform=platform)
        return
    # ARM's kernels run under qemu, in the runner of the compiler's check, which has its own guards.
    kernels = compile_into(folder, model, platform=platform)
    with started(folder / "compiled.so", platform) as runner:
        program = executors.load(folder, runner)

        def run(inputs):
            arrays = (np.asarray(inputs[it.name]) for it in model.graph.input)
            return [*map(runner.download, program([*map(runner.upload, arrays)]))]

        run.kernels = kernels
        yield run


@contextmanager
def running(model, platform, folder):
    """As `loaded`, with the outputs by name and the kernels' names in one string."""
    with loaded(model, platform, folder) as run_for_list:

        def run(inputs):
            names = (output.name for output in model.graph.output)
            return dict(zip(names, run_for_list(inputs), strict=True))

        run.kernels = " ".join(run_for_list.kernels)
        yield run


def assert_equal(found, expected):
    assert found.keys() == expected.keys()
    for name, array in expected.items():
        np.testing.assert_array_equal(found[name], array, name)


@pytest.mark.parametrize("name", PLATFORMS)
def test_every_kernel(name, tmp_path):
    platform = PLATFORMS[name]
    # With VNNI, only so many channels repay Winograd's transforms.
    wide = 64 if platform.target.has(Feature.VNNI) else 20
    weights = {"seven": mostly_small(63, 150, 20), "eight": mostly_small(127, 150, 9)}
    weights |= {"any": integers("uint8", 150, 37), "anyz": integers("uint8", 37)}
    weights |= {"square": integers("int8", wide + 2, wide, 3, 3), "xz": np.int8(-100)}
    weights |= {"grouped": integers("int8", 6, wide // 2, 2, 3), "one": np.float32(1)}
    weights |= {"each": integers("uint8", wide, 1, 3, 3), "eachz": np.uint8(3), "yz": np.int8(5)}
    weights |= {
        "step": np.float32(2**-10),
        "three": np.float32(3),
        "bias": integers("int32", 6) >> 16,
    }
    weights["nothing"] = np.int8(0)
    window = {"pads": (1, 2, 0, 1), "strides": (2, 1), "dilations": (1, 2), "group": 2}
    padded = {"pads": (1, 1, 1, 1)}
    nodes = [
        node("MatMulInteger", "a seven az", "in_fours"),
        node("MatMulInteger", "a eight az", "in_pairs"),
        node("MatMulInteger", "a any az anyz", "zero_points"),
        node("ConvInteger", "x square xz", "winograd", **padded),
        node("ConvInteger", "x each xz eachz", "depthwise", group=wide, **padded),
        node("QLinearConv", "x step xz grouped one nothing one yz bias", "requantised", **window),
        node("MaxPool", "x", "pooled", kernel_shape=[2, 1]),
        node("DequantizeLinear", "x one xz", "real"),
        node("QuantizeLinear", "real three yz", "table"),
    ]
    sets = [
        {
            "a": integers("uint8", rows, 150),
            "az": np.uint8(zero),
            "x": integers("int8", 2, wide, h, 7),
        }
        for rows, zero, h in ((141, 200, 70), (1, 0, 2))
    ]
    sets.append({"a": np.full((7, 150), 255, "uint8"), "az": np.uint8(0), "x": sets[1]["x"] | 127})
    model = make_model(nodes, sets[0], weights, {"a": ["rows", 150], "x": [2, wide, "h", 7]})
    with running(model, platform, tmp_path) as run:
        assert ("winograd" in run.kernels) == (not platform.target.has(Feature.DOTPROD))
        assert all(it in run.kernels for it in ("depthwise", "integer_max_pool", "look_up"))
        assert set(re.findall(r"_[\dx]+_([a-z]\w*)_\d+", run.kernels)) == INSTRUCTIONS[name]
        for inputs in sets:
            a = less_zero_point(inputs["a"], inputs["az"])
            x = less_zero_point(inputs["x"], weights["xz"])
            sums = convolved(x, weights["grouped"], **window) + weights["bias"][:, None, None]
            expected = {
                "in_fours": a @ weights["seven"],
                "in_pairs": a @ weights["eight"],
                "zero_points": a @ less_zero_point(weights["any"], weights["anyz"]),
                "winograd": convolved(x, weights["square"], **padded),
                "depthwise": convolved(
                    x, less_zero_point(weights["each"], 3), group=wide, **padded
                ),
                "requantised": requantised(sums / 1024, weights["yz"]),
                "pooled": np.maximum(inputs["x"][:, :, 1:], inputs["x"][:, :, :-1]),
                "table": requantised(x / 3, weights["yz"]),
            }
            assert_equal(run(inputs), expected)


@pytest.mark.parametrize("name", PLATFORMS)
def test_depthwise_layers_are_exact_although_they_sum_floats(name, tmp_path):
    weights = {
        "w": integers("uint8", 19, 1, 3, 5),
        "wz": integers("uint8", 19),
        "one": np.float32(1),
    }
    weights |= {"yz": np.int8(5), "step": np.float32(2**-10), "small": integers("int32", 19) >> 16}
    weights |= {"long": np.full((2, 1, 1, 514), -128, "int8"), "nothing": np.int8(0)}
    # No float holds this bias, and the sums of a bright image nearly cancel it.
    weights |= {"large": np.int32([2**24 + 1, 2**24 + 3]), "zero": np.uint8(0)}
    weights |= {"share": np.float32(0.75), "cube": integers("int8", 19, 1, 2, 3, 2)}
    window = {"pads": (2, 3, 1, 2), "strides": (1, 2), "dilations": (2, 1), "group": 19}
    nodes = [
        node("QLinearConv", "x step xz w one wz one yz small", "padded", **window),
        node("QLinearConv", "line share zero long one nothing one zero large", "biased", group=2),
        node("ConvInteger", "volume cube xz", "solid", group=19, pads=[1, 0, 0, 0, 0, 0]),
    ]
    inputs = {"x": integers("uint8", 2, 19, 6, 53), "xz": np.uint8(201)}
    inputs["line"] = np.full((1, 2, 1, 520), 255, "uint8")
    inputs["volume"] = integers("uint8", 1, 19, 2, 4, 5)
    x = less_zero_point(inputs["x"], inputs["xz"])
    sums = convolved(x, less_zero_point(weights["w"], weights["wz"][:, None, None, None]), **window)
    line = convolved(less_zero_point(inputs["line"], 0), weights["long"], group=2)
    planes = less_zero_point(inputs["volume"], inputs["xz"]).transpose(2, 0, 1, 3, 4)
    by_tap = [[convolved(it, weights["cube"][:, :, z], group=19) for it in planes] for z in (0, 1)]
    expected = {
        "padded": requantised((sums + weights["small"][:, None, None]) / 1024, weights["yz"]),
        "biased": requantised((line + weights["large"][:, None, None]) * 0.75, weights["zero"]),
        "solid": np.stack([by_tap[1][0], by_tap[0][0] + by_tap[1][1]], 2),
    }
    with running(make_model(nodes, inputs, weights), PLATFORMS[name], tmp_path) as run:
        assert run.kernels.count("integer_depthwise") == 3
        assert_equal(run(inputs), expected)


@pytest.mark.parametrize(("taps", "kind"), [(514, "integer_depthwise"), (519, "integer_conv")])
def test_a_depthwise_layer_gets_a_product_if_floats_would_round_its_sums(taps, kind, tmp_path):
    """514 * 128 * 255 is just below 2**24, and 519 * 127 * 255 is odd and above it."""
    weights = np.full((2, 1, 1, taps), 127, "int8")
    weights[1] = -128
    image = np.full((1, 2, 1, 530), 255, "uint8")
    model = make_model(node("ConvInteger", "x w", group=2), {"x": image}, {"w": weights})
    with running(model, AVX2, tmp_path) as run:
        assert kind in run.kernels
        assert_equal(
            run({"x": image}), {"y": convolved(less_zero_point(image, 0), weights, group=2)}
        )


@pytest.mark.parametrize(("largest", "together"), [(63, 2), (127, 1)])
def test_the_weights_above_take_the_ways_that_they_are_meant_to(largest, together):
    panels = PackedWeights.fastest(AVX2.target, mostly_small(largest, 150, 20)[None])
    assert (panels.dot.dtype, panels.dot.together) == ("uint8", together)
    assert panels.overflow is not None
    assert PackedWeights.fastest(AVX2.target, integers("int8", 1, 150, 20)).dot.dtype == "int16"


@pytest.mark.parametrize(("channels", "is_winograd"), [(114, True), (116, False)])
def test_winograd_is_exact_up_to_the_largest_sum_that_it_takes(channels, is_winograd, tmp_path):
    """114 * 9 * 128 * 255 is just below 2**25."""
    weights = np.full((16, channels, 3, 3), -128, "int8")
    weights[1] = 127
    weights[2, :, 1] = 127
    image = np.full((3, channels, 10, 10), 255, "uint8")
    # The signs that make the transformed pixels largest.
    for number, signs in ((1, [1, 0, 0, 0, 1, 0]), (2, [0, 0, 0, 1, 1, 0])):
        for y, x in itertools.product(range(6), repeat=2):
            image[number, :, y, x] = 255 * (signs[y] == signs[x])
    model = make_model(node("ConvInteger", "x w"), {"x": image}, {"w": weights})
    with running(model, AVX2, tmp_path) as run:
        assert ("winograd" in run.kernels) == is_winograd
        assert_equal(run({"x": image}), {"y": convolved(less_zero_point(image, 0), weights)})


@pytest.mark.parametrize("name", PLATFORMS)
def test_products_of_two_computed_operands(name, tmp_path):
    nodes = [
        node("Transpose", "keys", "turned", perm=[0, 2, 1]),
        node("MatMulInteger", "queries turned qz kz", "scores"),
        node("MatMulInteger", "queries turned qz kz", "again"),
        node("Cast", "again", "real", to=1),
        node("QuantizeLinear", "real step kz", "bytes"),
        node("MatMulInteger", "queries shared qz sz", "mixed"),
    ]
    sets = [
        {
            "queries": integers("uint8", 3, rows, 71),
            "keys": integers("uint8", 3, keys, 71),
            "shared": integers("int8", 71, 37),
            "qz": np.uint8(zero),
            "kz": np.uint8(255 - zero),
            "sz": np.int8(zero - 128),
        }
        for rows, keys, zero in ((141, 150, 200), (1, 1, 0), (5, 64, 255), (0, 3, 1), (2, 0, 1))
    ]
    shapes = {"queries": [3, "m", 71], "keys": [3, "n", 71]}
    model = make_model(nodes, sets[0], {"step": np.float32(4096)}, shapes)
    with running(model, PLATFORMS[name], tmp_path) as run:
        assert run.kernels.count("integer_matmul") == 3
        for inputs in sets:
            queries = less_zero_point(inputs["queries"], inputs["qz"])
            scores = queries @ less_zero_point(inputs["keys"], inputs["kz"]).swapaxes(1, 2)
            expected = {
                "scores": scores,
                "bytes": requantised(scores / 4096, inputs["kz"]),
                "mixed": queries @ less_zero_point(inputs["shared"], inputs["sz"]),
            }
            assert_equal(run(inputs), expected)


@pytest.mark.parametrize("name", PLATFORMS)
@pytest.mark.parametrize("dtype", ["float64", "int32", "int64"])
def test_products_of_wide_numbers(dtype, name, tmp_path):
    def numbers(*shape):
        """Floats whose sums are exact, or integers whose sums wrap."""
        return integers("int16" if dtype == "float64" else dtype, *shape).astype(dtype)

    weights = {"w": numbers(21, 7)}
    nodes = [
        node("MatMul", "a b", "batched"),
        node("Transpose", "b", "turned", perm=[0, 2, 1]),
        node("MatMul", "turned b", "squares"),
        node("MatMul", "c w", "dense"),
    ]
    sizes = [(203, 9, 75), (1, 1, 1), (12, 30, 64), (3, 0, 5), (0, 2, 2), (2, 2, 0)]
    sets = [
        {"a": numbers(2, m, k), "b": numbers(2, k, n), "c": numbers(m, 21)} for m, k, n in sizes
    ]
    shapes = {"a": [2, "m", "k"], "b": [2, "k", "n"], "c": ["m", 21]}
    with running(make_model(nodes, sets[0], weights, shapes), PLATFORMS[name], tmp_path) as run:
        assert run.kernels.count(f"dense_{dtype}_6x") == 3
        for inputs in sets:
            a, b, c = inputs.values()
            expected = {
                "batched": a @ b,
                "squares": b.swapaxes(1, 2) @ b,
                "dense": c @ weights["w"],
            }
            assert_equal(run(inputs), expected)


def test_a_quantised_pad_becomes_the_padding_of_its_convolution(tmp_path):
    weights = {"w": integers("int8", 5, 1, 3, 3), "one": np.float32(1), "z": np.int8(-7)}
    weights |= {"nothing": np.int8(0), "pads": np.array([0, 0, 0, 1, 0, 0, 2, 1])}
    nodes = [
        node("DequantizeLinear", "x one z", "real"),
        node("Pad", "real pads", "padded"),
        node("QuantizeLinear", "padded one z", "codes"),
        node("ConvInteger", "codes w z", "y", group=5),
        node("Pad", "x pads z", "with_zero_point"),
        node("ConvInteger", "with_zero_point w z", "same", group=5),
    ]
    inputs = {"x": integers("int8", 1, 5, 6, 7)}
    image = less_zero_point(inputs["x"], -7)
    expected = convolved(image, weights["w"], pads=(0, 1, 2, 1), group=5)
    with running(make_model(nodes, inputs, weights), AVX2, tmp_path) as run:
        assert_equal(run(inputs), {"y": expected, "same": expected})
        assert not re.search("pad_|quantise", run.kernels)
