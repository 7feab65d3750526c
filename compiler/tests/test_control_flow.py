"""If, Loop, Scan, sequences and local functions."""

import numpy as np
import onnx
import pytest
from onnx import helper

from compiler.tests.harness import (
    RunError,
    assert_matches,
    compiled,
    converted,
    floats,
    ints,
    make_model,
    node,
    parsed_model,
    refusal,
)
from dlr_compile._ir.graph import is_a
from dlr_compile._ir.operations.arithmetic import Matmul
from dlr_compile._ir.operations.control import Loop
from dlr_compile._lowering.blocks import lower
from dlr_compile._passes.table import run_passes
from dlr_compile._plan.steps import Call, Repeat
from dlr_compile._recipes.platforms import X86_64_V3
from dlr_compile._rules.table import RULES

FLOAT = onnx.TensorProto.FLOAT
TYPES = {"step": onnx.TensorProto.INT64, "go": onnx.TensorProto.BOOL}


def graph(nodes, inputs, outputs):
    def declare(name):
        return helper.make_tensor_value_info(
            name, TYPES.get(name, FLOAT), [] if name in TYPES else None
        )

    results = [helper.make_empty_tensor_value_info(name) for name in outputs.split()]
    return helper.make_graph(nodes, "body", [*map(declare, inputs.split())], results)


def choice(condition, then, otherwise, output="y"):
    branches = [graph(nodes, "", nodes[-1].output[0]) for nodes in (then, otherwise)]
    return node("If", condition, output, then_branch=branches[0], else_branch=branches[1])


def test_branches_read_outer_values_and_may_differ_in_shape():
    inner = choice(
        "other", [node("Neg", "twice", "a")], [node("Concat", "x twice", "b", axis=0)], "c"
    )
    nodes = [
        node("Add", "x x", "twice"),
        choice("flag", [inner], [node("MatMul", "twice w", "d")], "chosen"),
        node("Softmax", "chosen", "y"),
        node("Shape", "chosen", "shape"),
    ]
    sets = [
        {"x": floats(rows, 4), "flag": np.array(flag), "other": np.array(other)}
        for rows in (1, 5)
        for flag in (True, False)
        for other in (True, False)
    ]
    model = make_model(
        nodes, sets[0], {"w": floats(4, 3)}, {"x": ["rows", 4]}, outputs=["y", "shape"]
    )
    assert_matches(model, *sets)


def test_refusals_are_listed_from_both_branches():
    then, otherwise = ([node("Relu", "x", name, leak=0.5, name=name)] for name in "ab")
    inputs = {"x": floats(2), "flag": np.array(True)}
    assert "node 'a', node 'b' (Relu" in refusal(
        make_model(choice("flag", then, otherwise), inputs)
    )


def test_a_branch_requires_sizes_only_when_it_is_taken():
    nodes = [choice("flag", [node("Reshape", "x rows", "a")], [node("Unsqueeze", "x zero", "b")])]
    weights = {"rows": ints(-1, 4), "zero": ints(0)}
    odd = {"x": floats(7), "flag": np.array(False)}
    run = assert_matches(
        make_model(nodes, odd, weights, {"x": ["n"]}), odd, {"x": floats(8), "flag": np.array(True)}
    )
    with pytest.raises(RunError, match="expected a multiple of 4 elements to reshape, found 7"):
        run({**odd, "flag": np.array(True)})
    fixed = compiled(make_model(nodes, odd, weights))
    np.testing.assert_array_equal(fixed(odd)[0], odd["x"][None])
    with pytest.raises(RunError, match="this branch cannot run"):
        fixed({**odd, "flag": np.array(True)})


def test_a_condition_on_fixed_sizes_picks_its_branch_whatever_the_ranks():
    nodes = [
        node("Shape", "x", "last", start=-1),
        node("Equal", "last one", "is_one"),
        choice("is_one", [node("Squeeze", "x one", "a")], [node("Identity", "x", "b")]),
    ]
    sets = [{"x": floats(rows, 1)} for rows in (1, 3)]
    assert_matches(make_model(nodes, sets[0], {"one": ints(1)}, {"x": ["rows", 1]}), *sets)


def test_a_loop_stops_by_count_or_condition_and_stacks_its_steps():
    body = [
        node("Add", "total x", "next"),
        node("ReduceMax", "next", "largest", keepdims=0),
        node("Less", "largest limit", "again"),
        node("Identity", "next", "row"),
        node("Identity", "step", "number"),
    ]
    loop = node(
        "Loop",
        "most start x",
        "y rows numbers",
        body=graph(body, "step go total", "again next row number"),
    )
    sets = [
        {
            "x": np.abs(floats(width)),
            "most": np.int64(most),
            "start": np.array(True),
            "limit": np.float32(limit),
        }
        for width in (1, 6)
        for most, limit in ((1, 9), (5, 1e9), (300, 1e9), (300, 7))
    ]
    run = assert_matches(make_model(loop, sets[0], shapes={"x": ["width"]}), *sets)
    for never in ({"most": np.int64(-3)}, {"start": np.array(False)}):
        y, rows, numbers = run({**sets[-1], **never})
        np.testing.assert_array_equal(y, sets[-1]["x"])
        assert (rows.shape, numbers.shape) == ((0, 6), (0,))


def test_a_carried_tensor_may_grow_in_nested_loops():
    inner = graph(
        [node("Concat", "part x", "longer", axis=0), node("Identity", "go", "on")],
        "step go part",
        "on longer",
    )
    outer = [
        node("Loop", "step - list", "grown", body=inner),
        node("Tanh", "grown", "next"),
        node("Identity", "go", "again"),
    ]
    loop = node("Loop", "most - x", "y", body=graph(outer, "step go list", "again next"))
    sets = [{"x": floats(2, 3), "most": np.int64(most)} for most in (0, 1, 4)]
    assert_matches(make_model(loop, sets[0]), *sets)


def _recurrence(operator, hands_on):
    """Steps of `h = tanh(h @ w)`. `hands_on` gives the next step's weight from the last's."""
    steps = [node("MatMul", "h w_in", "sum"), node("Tanh", "sum", "h_out"), *hands_on]
    if operator == "Scan":
        body = graph(steps, "h w_in item", "h_out w_out")
        return node("Scan", "x w items", "y w_last", body=body, num_scan_inputs=1)
    body = graph([*steps, node("Identity", "go", "on")], "step go h w_in", "on h_out w_out")
    return node("Loop", "three - x w", "y w_last", body=body)


SAME_WEIGHT = {
    "directly": [node("Identity", "w_in", "w_out")],
    "through_a_branch": [choice("flag", *([node("Identity", "w_in", it)] for it in "ab"), "w_out")],
    "through_a_loop": [
        node(
            "Loop",
            "three - w_in",
            "w_out",
            body=graph(
                [node("Identity", "go", "more"), node("Identity", "v", "v_out")],
                "step go v",
                "more v_out",
            ),
        )
    ],
}


@pytest.mark.parametrize(
    ("operator", "way"), [*(("Loop", way) for way in SAME_WEIGHT), ("Scan", "directly")]
)
def test_a_weight_that_a_loop_hands_on_stays_a_constant(operator, way):
    inputs = {"x": floats(2, 48), "flag": np.array(True)}
    weights = {"w": floats(48, 48) / 4, "three": np.int64(3), "items": floats(3)}
    model = make_model(_recurrence(operator, SAME_WEIGHT[way]), inputs, weights)
    assert_matches(model, inputs)
    (loop,) = (it for it in converted(model).main.nodes if is_a(it, Loop))
    (product,) = (it for it in loop.operation.body.nodes if is_a(it, Matmul))
    np.testing.assert_array_equal(product.inputs[1].known, weights["w"])


def test_a_loop_may_hand_on_what_an_operator_needs_as_a_constant():
    nodes = """y, last = Loop(most, "", x, axes) <body = steps (int64 i, bool go, h, a)
        => (on, next, b) {
        on = Identity(go)  total = ReduceSum(h, a)  next = Add(h, total)  b = Identity(a) }>"""
    model = parsed_model("float[n, 3] x, int64 most", nodes, weights={"axes": ints(1)})
    assert_matches(model, {"x": floats(2, 3), "most": np.int64(3)})


INVARIANTS = """y = Loop(most, "", x) <body = steps (int64 i, bool go, h) => (on, next) {
    on = Identity(go)  row = Gather(table, index)  weights = Mul(w, row)
    product = MatMul(h, weights)  next = Add(product, row) }>"""


def _invariant_inputs(most, index=1, columns=96):
    arrays = {"x": floats(2, 96), "w": floats(96, 96) / 8, "table": floats(3, columns)}
    return arrays | {"index": np.int64(index), "most": np.int64(most)}


def test_what_a_loop_does_not_change_is_computed_and_packed_before_it():
    inputs = "float[n, 96] x, float[96, 96] w, float[3, c] table, int64 index, int64 most"
    model = parsed_model(inputs, INVARIANTS)
    run = assert_matches(model, _invariant_inputs(3), _invariant_inputs(1, columns=1))
    # A loop of no steps evaluates nothing, so only a step can fail.
    for bad, problem in (({"index": 7}, "found 7"), ({"columns": 5}, "cannot broadcast")):
        np.testing.assert_array_equal(run(_invariant_inputs(0, **bad))[0], floats(2, 96))
        with pytest.raises(RunError, match=problem):
            run(_invariant_inputs(1, **bad))
    routine, *_ = lower(run_passes(converted(model).main).last, RULES, X86_64_V3.target, {})
    (loop,) = (it for it in routine.all_steps() if isinstance(it, Repeat))
    inside = {it.name for it in loop.routines[0].all_steps() if isinstance(it, Call)}
    everywhere = {it.name for it in routine.all_steps() if isinstance(it, Call)}
    assert "dense" in inside
    assert {"gather", "elementwise", "pack"} <= everywhere - inside


def test_values_that_a_loop_swaps_are_not_taken_for_unchanged():
    swaps = [node("Identity", *pair) for pair in (("go", "on"), ("a", "new_b"), ("b", "new_a"))]
    loop = node("Loop", "most - x w", "y z", body=graph(swaps, "step go a b", "on new_a new_b"))
    sets = [{"x": floats(3), "most": np.int64(most)} for most in (0, 1, 2)]
    assert_matches(make_model(loop, sets[0], {"w": floats(4)[:3]}), *sets)


def test_stacked_sizes_that_come_from_data_must_agree():
    body = [
        node("Gather", "lengths step", "length"),
        node("Slice", "x zero length", "row"),
        node("Identity", "go", "again"),
    ]
    loop = node("Loop", "three -", "y", body=graph(body, "step go", "again row"))
    sets = [{"x": floats(9), "lengths": np.full((3, 1), length)} for length in (0, 2, 9)]
    run = assert_matches(make_model(loop, sets[0], {"three": np.int64(3), "zero": ints(0)}), *sets)
    with pytest.raises(RunError, match="expected a dimension of 2 from each step, found 5"):
        run({"x": floats(9), "lengths": ints([2], [5], [2])})


@pytest.mark.parametrize("direction", [0, 1])
def test_scan_runs_along_any_axis_of_open_length(direction):
    body = graph(
        [node("Add", "state item", "next"), node("Mul", "next item", "out")],
        "state item",
        "next out",
    )
    settings = {
        "scan_input_axes": [1],
        "scan_output_axes": [-1],
        "scan_output_directions": [1 - direction],
    }
    scan = node(
        "Scan",
        "start x",
        "last y",
        body=body,
        num_scan_inputs=1,
        scan_input_directions=[direction],
        **settings,
    )
    sets = [{"start": floats(3), "x": floats(3, steps)} for steps in (1, 2, 11)]
    assert_matches(make_model(scan, sets[0], shapes={"x": [3, "steps"]}), *sets)


@pytest.mark.parametrize("inputs", ["x", "x one"])
def test_sequences_of_known_length_are_taken_apart_while_compiling(inputs):
    nodes = [
        node("SplitToSequence", inputs, "columns", axis=1, keepdims=0),
        node("SequenceErase", "columns one", "fewer"),
        node("SequenceAt", "columns position", "picked"),
        node("SequenceInsert", "fewer picked one", "changed"),
        node("ConcatFromSequence", "changed", "y", axis=1, new_axis=1),
    ]
    sets = [{"x": floats(rows, 4), "position": np.int64(at)} for rows, at in ((1, 0), (5, -1))]
    assert_matches(make_model(nodes, sets[0], {"one": np.int64(1)}, {"x": ["rows", 4]}), *sets)


def test_local_functions_nest_and_pass_attributes():
    def referring(operator, inputs, outputs, name, target, **options):
        made = node(operator, inputs, outputs, **options)
        made.attribute.append(
            onnx.AttributeProto(name=name, ref_attr_name=target, type=onnx.AttributeProto.FLOAT)
        )
        return made

    imports = [helper.make_opsetid("", 21), helper.make_opsetid("mine", 1)]
    leak = [referring("LeakyRelu", "a", "b", "alpha", "slope")]
    twice = [
        referring("Leak", "a", "c", "slope", "first", domain="mine"),
        node("Leak", "c", "b", domain="mine"),
    ]
    model = make_model(node("Twice", "x", domain="mine", first=0.5), {"x": floats(8)})
    default = [helper.make_attribute("slope", 0.25)]
    model.functions.append(
        helper.make_function("mine", "Leak", ["a"], ["b"], leak, imports, attribute_protos=default)
    )
    model.functions.append(
        helper.make_function("mine", "Twice", ["a"], ["b"], twice, imports, ["first"])
    )
    x = floats(8)
    np.testing.assert_allclose(compiled(model)({"x": x})[0], np.where(x < 0, x / 8, x))
