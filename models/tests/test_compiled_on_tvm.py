"""Stock TVM runs what `dlr-compile` writes, on both executors.

The compiler's own tests run on dlr. These models have each construct that reaches the runtime.
"""

import numpy as np
import pytest

import dlr_compile
from compiler.tests.classical.examples import EXAMPLES
from compiler.tests.classical.trial import compile_model
from compiler.tests.frames import as_rgb, assert_within_a_level, fitted, framed, noise, showing
from compiler.tests.harness import (
    assert_close,
    compile_into,
    floats,
    ints,
    make_model,
    node,
    on_onnxruntime,
    parsed_model,
)
from compiler.tests.small_network import images, save_small_network, small_network
from compiler.toolkit.cases import read_arrays
from models.paths import ROOT
from models.runners.tvm_runtime import load_on_tvm
from models.stock_tvm.api import tvm

on_each_executor = pytest.mark.parametrize("executor", ["vm", "graph"])


@pytest.fixture
def on_tvm(tmp_path_factory):
    """Compiles a model, checks it against onnxruntime on each set of inputs, and returns it."""

    def check(model, *input_sets, executor="vm"):
        folder = tmp_path_factory.mktemp("model")
        compile_into(folder, model, executor)
        names = [value.name for value in model.graph.input]
        run = load_on_tvm(folder, names)
        reference = on_onnxruntime(model)
        for inputs in input_sets:
            assert_close(run(*(np.asarray(inputs[name]) for name in names)), reference(inputs))
        return run

    return check


@on_each_executor
def test_a_network_with_weights_threads_and_scratch_memory(on_tvm, executor):
    on_tvm(small_network(64), {"image": images(0, 64)}, {"image": images(1, 64)}, executor=executor)


@pytest.mark.parametrize("antialias", [False, True])
def test_frames_of_any_size(antialias, tmp_path):
    frames = dlr_compile.Frames("nv12", fit="letterbox", antialias=antialias)
    compile_into(tmp_path, framed(showing("uint8[1, 48, 48, 3]"), frames))
    run = load_on_tvm(tmp_path, ["image"])
    for frame in (noise("nv12", 270, 480), noise("nv12", 30, 20)):
        expected = fitted(as_rgb(frame[0], "nv12"), 48, 48, "letterbox", antialias)
        assert_within_a_level(run(frame)[0][0], expected)


def test_open_and_empty_sizes(on_tvm):
    on_tvm(small_network("batch"), *({"image": images(0, batch)} for batch in (1, 5, 0)))


@on_each_executor
def test_outputs_that_are_inputs_weights_views_or_empty(on_tvm, executor):
    nodes = [node("Identity", "p0", "a"), node("Identity", "w", "b"), node("MatMul", "p0 w", "c")]
    nodes += [node("Identity", "c", "d"), node("Flatten", "c", "e", axis=0)]
    nodes.append(node("MatMul", "p0 no_columns", "f"))
    inputs = {"p0": floats(2, 3), "%s \u00e9/../x": floats(1), "p_1": ints(4)}
    weights = {"w": floats(3, 4), "no_columns": floats(3, 0)}
    on_tvm(make_model(nodes, inputs, weights, outputs=[*"abcdef"]), inputs, executor=executor)


@on_each_executor
def test_each_element_type(on_tvm, executor):
    dtypes = ["bool", "float16", "float32", "float64"]
    dtypes += [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
    inputs = {dtype: np.arange(6).reshape(2, 3).astype(dtype) for dtype in dtypes}
    nodes = [node("Transpose", dtype, f"{dtype}_turned") for dtype in dtypes]
    on_tvm(make_model(nodes, inputs), inputs, executor=executor)


def test_a_branch_in_a_loop_and_sizes_that_depend_on_data(on_tvm):
    nodes = """
    last, steps = Loop (count, , x) <body = step (int64 i, bool go, float[n] state)
            => (bool again, float[n] next, float[n] seen) {
        again = Identity (go)
        total = ReduceSum <keepdims = 0> (state)
        is_negative = Less (total, zero)
        next = If (is_negative) <
            then_branch = negated () => (float[n] a) { a = Neg (state) },
            else_branch = lowered () => (float[n] b) { b = Sub (state, total) }>
        seen = Identity (next)
    }>
    positive = Relu (last)
    places = NonZero (positive)
    """
    weights = {"zero": np.float32(0)}
    model = parsed_model("int64 count, float[n] x", nodes, "last, steps, places", weights)
    on_tvm(model, *({"count": np.int64(count), "x": floats(n)} for count, n in ((1, 3), (5, 7))))


@on_each_executor
def test_a_guard_gives_its_message_and_the_model_still_works(on_tvm, executor):
    table = floats(10, 8)
    good = {"ids": ints(-10, 9, 4)}
    model = make_model(node("Gather", "table ids"), good, {"table": table})
    run = on_tvm(model, good, executor=executor)
    with pytest.raises(tvm.TVMError, match="expected an index from -10 to 9, found 10"):
        run(ints(0, 10, 4))
    assert_close(run(good["ids"]), [table[good["ids"]]])


def test_the_kernels_refuse_another_form_since_tvm_reads_no_metadata(on_tvm):
    good = {"x": floats(2, 4)}
    wrong_type = (floats(2, 4, dtype="float16"), "DLPack type")
    for shapes, bad in (
        ({"x": ["n", 4]}, [wrong_type, (floats(2, 3), "to be 4, found 3"), (floats(8), "rank")]),
        ({}, [wrong_type, (floats(2, 3), "expected 8 elements, found 6")]),
    ):
        run = on_tvm(make_model(node("Neg", "x"), good, shapes=shapes), good)
        for x, message in bad:
            with pytest.raises(tvm.TVMError, match=message):
                run(x)
            assert_close(run(good["x"]), [-good["x"]])


@on_each_executor
def test_a_shared_kernel_and_a_tensor_that_several_calls_fill(on_tvm, executor):
    parts = [f"part{row}" for row in range(20)]
    nodes = [node("Gather", f"x at{row}", f"row{row}") for row in range(20)]
    nodes += [node("Neg", f"row{row}", part) for row, part in enumerate(parts)]
    nodes.append(node("Concat", " ".join(parts), axis=0))
    inputs = {"x": floats(20, 3)}
    indices = {f"at{row}": np.array(19 - row) for row in range(20)}
    on_tvm(make_model(nodes, inputs, indices), inputs, executor=executor)


@on_each_executor
def test_each_variant_of_a_fleet_by_the_manuals_code(tmp_path, executor):
    page = (ROOT / "docs/fleet.md").read_text()
    snippet = {}
    exec(page[page.index("## On stock TVM") :].split("```")[1].removeprefix("python"), snippet)
    recipes = ["x86_64_fp32", "x86_64_v3_fp32"]
    source = save_small_network(tmp_path)
    fleet = dlr_compile.compile(source, tmp_path / "fleet", recipe=recipes, executor=executor)
    expected = on_onnxruntime(small_network())({"image": images(0)})
    for recipe in recipes:
        model = snippet["load_variant"](fleet, recipe)
        outputs = model.run(image=images(0))
        if executor == "graph":
            outputs = map(model.get_output, range(len(expected)))
        assert_close([it.numpy() for it in outputs], expected)


def test_a_classical_model_on_the_numbers_that_stand_for_its_text(tmp_path):
    folder = compile_model(EXAMPLES["array_of_strings"].trained()[1], tmp_path)
    case = folder / "cases" / "onnxruntime"
    run = load_on_tvm(folder, ["X", "X_tokens"])
    assert_close(run(*read_arrays(case, "input")), read_arrays(case, "output"))
