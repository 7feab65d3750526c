"""The recipes below `fp32` keep their documented accuracy, and say what that took."""

import json

import numpy as np
import pytest
from onnx import TensorProto, helper

from compiler.tests.harness import converted, floats, ints, make_model, node, on_onnxruntime
from compiler.tests.small_network import save_samples
from dlr_compile import CompileError
from dlr_compile._check import executors
from dlr_compile._check.runner import started
from dlr_compile._ir.graph import is_a
from dlr_compile._ir.operations.images import Conv
from dlr_compile._passes import int8
from dlr_compile._passes.selection import select
from dlr_compile._recipes.platforms import AARCH64, AARCH64_DOTPROD, X86_64

INT8 = "x86_64_v3_int8"


def _rows(seed, width=32):
    return np.random.default_rng(seed).uniform(0, 1, (16, width)).astype("float32")


def _dense(*matrices, last=None):
    """Layers called `layer0`, `layer1` and so on, with nothing between them."""
    nodes = [
        node("MatMul", f"x{n} w{n}", f"x{n + 1}", name=f"layer{n}") for n in range(len(matrices))
    ]
    nodes += [node(last, f"x{len(matrices)}", axis=1)] if last else []
    weights = {f"w{n}": np.float32(matrix) for n, matrix in enumerate(matrices)}
    return make_model(nodes, {"x0": _rows(0, len(matrices[0]))}, weights)


def _rotation(seed):
    return np.linalg.qr(np.random.default_rng(seed).normal(size=(32, 32)))[0]


def _with_an_outlier_channel(last=None):
    """One channel between layers 1 and 2 is so large that 8 bits leave nothing for the others."""
    gains = np.array([300] + [1] * 31)
    matrices = (_rotation(0), _rotation(1) * gains, _rotation(2) / gains[:, None], _rotation(3))
    return _dense(*matrices, last=last)


def _outputs(folder, sample, platform=X86_64):
    with started(folder / "compiled.so", platform) as runner:
        (output,) = executors.load(folder, runner)([runner.upload(sample)])
        return runner.download(output)


def _error(folder, model, samples, platform=X86_64):
    """Against onnxruntime, as a share of the largest output."""
    reference = on_onnxruntime(model)
    pairs = ((reference({"x0": it})[0], _outputs(folder, it, platform)) for it in samples)
    return max(np.abs(found - right).max() / np.abs(right).max() for right, found in pairs)


def _provenance(folder):
    return json.loads((folder / "compiled.meta").read_text())["Provenance"]


@pytest.mark.parametrize(("recipe", "platform"), [(INT8, X86_64), ("aarch64_int8", AARCH64)])
def test_only_the_sensitive_layer_stays_in_float(compile_model, recipe, platform, tmp_path, caplog):
    model = _with_an_outlier_channel()
    samples = [*map(_rows, range(3))]
    folder = compile_model(model, recipe=recipe, calibration=save_samples(tmp_path, *samples))
    record = _provenance(folder)
    error = _error(folder, model, samples, platform)
    assert record["float_layers"] == ["node 'layer2' (MatMul)"]
    assert 0.001 < error <= 0.1
    assert record["measured_error"] == pytest.approx(error, rel=0.1)
    assert "1 of 4 layers stay in float32: node 'layer2' (MatMul)" in caplog.text
    assert f"on 3 samples is {100 * record['measured_error']:.2g}%" in caplog.text


@pytest.mark.parametrize(
    ("recipe", "platform"), [("x86_64_v3_int4", X86_64), ("aarch64_int4", AARCH64)]
)
def test_int4_keeps_its_bound_with_no_calibration(compile_model, recipe, platform, tmp_path):
    model = _with_an_outlier_channel()
    samples = [*map(_rows, range(3))]
    folder = compile_model(model, recipe=recipe, inputs=save_samples(tmp_path, *samples))
    record = _provenance(folder)
    assert "node 'layer2' (MatMul)" in record["float_layers"]
    assert 0.01 < _error(folder, model, samples, platform) <= record["measured_error"] * 1.1
    assert record["measured_error"] <= 0.25


def test_int4_stores_a_table_that_the_last_layer_shares_once(compile_model):
    table = np.random.default_rng(0).normal(size=(2048, 128)).astype("float32")
    nodes = [
        node("Gather", "table tokens", "embedded"),
        node("Transpose", "table", "head"),
        node("MatMul", "embedded head"),
    ]
    model = make_model(nodes, {"tokens": ints(3, 2047, 0)}, {"table": table})
    folder = compile_model(model, recipe="x86_64_v3_int4")
    assert _provenance(folder)["float_layers"] == []
    # A weight takes 4 bits, and a 32nd of a scale of 16.
    assert (folder / "code.ro").stat().st_size < table.size * 4.5 / 8 + 4096


def test_a_tolerant_model_is_quantised_whole(compile_model, tmp_path, caplog):
    model = _dense(_rotation(0), _rotation(1))
    folder = compile_model(model, recipe=INT8, calibration=save_samples(tmp_path, _rows(0)))
    assert _provenance(folder)["float_layers"] == []
    assert "sensitive" not in caplog.text


@pytest.mark.parametrize("role", ["calibration", "inputs"])
def test_the_last_sample_counts_too(compile_model, role, tmp_path):
    model = _dense(_rotation(0), _rotation(1))
    samples = [*map(_rows, range(9)), _rows(9) / 200]
    options = {"calibration": save_samples(tmp_path / "first", *samples[:9])}
    options[role] = save_samples(tmp_path / "all", *samples)
    assert _error(compile_model(model, recipe=INT8, **options), model, samples[-1:]) <= 0.1


def test_classes_are_kept(compile_model, tmp_path):
    model = _with_an_outlier_channel("ArgMax")
    folder = compile_model(model, recipe=INT8, calibration=save_samples(tmp_path, _rows(0)))
    (expected,) = on_onnxruntime(model)({"x0": _rows(0)})
    assert (_outputs(folder, _rows(0)) == expected).mean() >= 0.9
    assert len(_provenance(folder)["float_layers"]) < 4


@pytest.mark.parametrize(
    ("calibrated", "given"), [((0, 1), (0, 255)), ((0, 255), (0, 1)), ((0, 1), (-1, 1))], ids=str
)
def test_inputs_on_another_scale_than_the_calibration_are_refused(
    compile_model, calibrated, given, tmp_path
):
    calibration, inputs = (
        save_samples(tmp_path / name, np.linspace(*ends, 512, dtype="float32").reshape(16, 32))
        for name, ends in (("calibration", calibrated), ("inputs", given))
    )
    ranges = "from {} to {} in --calibration, but from {} to {} in".format(*calibrated, *given)
    with pytest.raises(CompileError, match=f"input 'x0' ranges {ranges} --inputs"):
        compile_model(_dense(_rotation(0)), recipe=INT8, calibration=calibration, inputs=inputs)
    assert not (tmp_path / "out").exists()


def test_a_fault_of_the_compiler_is_not_taken_for_quantisation(compile_model, misread, tmp_path):
    misread(_dense(_rotation(0), _rotation(2)))
    calibration = save_samples(tmp_path, _rows(0))
    with pytest.raises(CompileError, match=r"is wrong.*node 'layer1'"):
        compile_model(_dense(_rotation(0), _rotation(1)), recipe=INT8, calibration=calibration)


_TINY_ROW = np.array([1e-9] + [1] * 31)


@pytest.mark.parametrize(
    ("middle", "after", "scales"),
    [
        pytest.param(_rotation(1) * 1e6, _rotation(2), 1, id="overflow"),
        # Each pair of columns differs only in digits that a half lacks, and is then subtracted.
        pytest.param(
            np.hstack([1000 + _rotation(1), np.full((32, 32), 1000)]),
            np.vstack([np.eye(32), -np.eye(32)]),
            1,
            id="cancellation",
        ),
        pytest.param(
            _rotation(1) * _TINY_ROW[:, None], _rotation(2), 1 / _TINY_ROW, id="underflow"
        ),
    ],
)
def test_fp16_leaves_the_weights_that_a_half_cannot_hold(compile_model, middle, after, scales):
    model = _dense(np.eye(32), middle, after)
    folder = compile_model(model, recipe="aarch64_fp16")
    assert _provenance(folder)["float_layers"] == ["node 'layer1' (MatMul)"]
    assert _error(folder, model, [np.float32(floats(16, 32) * scales)], AARCH64) <= 0.02


@pytest.mark.parametrize(("offset", "left"), [(0, 0), (1000, 1)])
def test_fp16_inside_a_branch(compile_model, offset, left):
    def branch(*nodes):
        result = helper.make_empty_tensor_value_info(nodes[-1].output[0])
        return helper.make_graph(nodes, "branch", [], [result])

    product = branch(node("MatMul", "x0 w", "a"), node("Sub", "a base", "b"))
    nodes = [
        node("ReduceSum", "x0 last", "sums"),
        node("Mul", "sums offset", "base"),
        node("ReduceMax", "x0", "largest", keepdims=0),
        node("Cast", "largest", "is_set", to=TensorProto.BOOL),
        node("If", "is_set", then_branch=product, else_branch=branch(node("Neg", "x0", "c"))),
    ]
    weights = {
        "w": np.float32(offset + _rotation(0)),
        "offset": np.float32(offset),
        "last": ints(1),
    }
    model = make_model(nodes, {"x0": _rows(0)}, weights, outputs=["y"])
    folder = compile_model(model, recipe="aarch64_fp16")
    assert len(_provenance(folder)["float_layers"]) == left
    assert _error(folder, model, [floats(16, 32)], AARCH64) <= 0.02


def test_selection_meets_the_bound_on_every_sample_and_leaves_no_layer_that_would_fit():
    harms = np.random.default_rng(0).exponential(1, (5, 40)) ** 3

    def error(layers, sample):
        return harms[sample, list(layers)].sum()

    chosen = select(range(40), error, range(5), 30)
    assert max(error(chosen, sample) for sample in range(5)) <= 30
    for layer in set(range(40)) - set(chosen):
        assert max(error([*chosen, layer], sample) for sample in range(5)) > 30


def test_int8_leaves_the_layers_that_are_faster_in_floats():
    nodes = [node("Conv", "x thin", "a"), node("Conv", "a middling", "b"), node("Conv", "b thick")]
    shapes = {"thin": (64, 8), "middling": (64, 64), "thick": (96, 64)}
    weights = {name: floats(*shape, 1, 1) for name, shape in shapes.items()}

    def narrowed(side, platform):
        main = converted(make_model(nodes, {"x": floats(1, 8, side, side)}, weights)).main
        layers = [it for it in main.nodes if is_a(it, Conv)]
        return [layers.index(it) for it in int8.worthwhile(layers, platform.target)]

    assert narrowed(56, AARCH64) == [2]
    assert narrowed(56, AARCH64_DOTPROD) == [1, 2]
    assert narrowed(14, AARCH64) == [0, 1, 2]
