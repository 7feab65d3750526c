"""Seeded properties of the operators that move elements, with fixed, open and given sizes."""

import numpy as np
import pytest

from compiler.tests.harness import (
    RunError,
    assert_close,
    assert_matches,
    compiled,
    floats,
    ints,
    make_model,
    node,
    on_onnxruntime,
)

FAR = [2**63 - 1, -(2**63), 2**31 - 1, -(2**31)]


def assert_same_or_refused(model, input_sets):
    """Whatever onnxruntime refuses is refused, and whatever it computes is computed."""
    ours = compiled(model)
    theirs = on_onnxruntime(model)
    computed = 0
    for inputs in input_sets:
        try:
            expected = theirs(inputs)
        except Exception:
            with pytest.raises(RunError):
                ours(inputs)
        else:
            assert_close(ours(inputs), expected)
            computed += 1
    assert computed


def slice_bounds(rng):
    step = rng.choice([1, 1, 2, 3, -1, -2, 100])
    # Going backward, onnxruntime reads the largest integers as the other end.
    far = FAR if step > 0 else FAR[1::2]
    return [ints(int(it)) for it in (*rng.choice([*range(-8, 9), *far], 2), step)]


@pytest.mark.parametrize("shape", [None, ["rows", "columns"]])
def test_slices_with_constant_bounds(shape):
    rng = np.random.default_rng(1)
    nodes = []
    weights = {"axis0": ints(0), "axis1": ints(-1)}
    for n in range(40):
        weights |= dict(zip((f"start{n}", f"end{n}", f"step{n}"), slice_bounds(rng), strict=True))
        nodes.append(node("Slice", f"x start{n} end{n} axis{n % 2} step{n}", f"y{n}"))
    sets = [
        {"x": floats(*size)} for size in ([(5, 7), (1, 1), (0, 3), (12, 2)] if shape else [(5, 7)])
    ]
    assert_matches(make_model(nodes, sets[0], weights, {"x": shape}), *sets)


def test_a_slice_with_bounds_from_data():
    rng = np.random.default_rng(2)
    sets = [
        dict(
            zip(("start", "end", "step"), slice_bounds(rng), strict=True),
            x=floats(3, rng.integers(0, 8)),
        )
        for _ in range(300)
    ]
    model = make_model(
        node("Slice", "x start end one step"), sets[0], {"one": ints(1)}, {"x": [3, "n"]}
    )
    assert_same_or_refused(model, [*sets, {**sets[0], "step": ints(0)}])


@pytest.mark.parametrize("allowzero", [0, 1])
def test_a_shape_from_data(allowzero):
    rng = np.random.default_rng(3)
    sets = [
        {"x": floats(rng.integers(1, 5), 6), "shape": rng.choice([-2, -1, 0, 1, 2, 3, 6, 2**62], 3)}
        for _ in range(600)
    ]
    nodes = [node("Reshape", "x shape", "rows", allowzero=allowzero), node("Transpose", "rows")]
    assert_same_or_refused(make_model(nodes, sets[0], shapes={"x": ["n", 6]}), sets)


def test_open_dimensions_with_different_names_broadcast():
    rng = np.random.default_rng(4)
    sets = [{name: floats(*rng.choice([1, 1, 3, 3, 4], 2)) for name in "abc"} for _ in range(300)]
    nodes = [
        node("Add", "a b", "sum"),
        node("Less", "sum c", "mask"),
        node("Where", "mask a c", "y"),
        node("Shape", "b", "shape"),
        node("Expand", "c shape", "z"),
        node("Softmax", "sum", "shares"),
    ]
    shapes = {name: [f"{name}0", f"{name}1"] for name in "abc"}
    assert_same_or_refused(make_model(nodes, sets[0], shapes=shapes), sets)


@pytest.mark.parametrize("executor", ["vm", "graph"])
@pytest.mark.parametrize("seed", range(6))
def test_chains_of_layout_changes(seed, executor):
    rng = np.random.default_rng(seed)
    nodes = []
    weights = {
        "merge": ints(0, 1, -1),
        "zero": ints(0),
        "repeats": ints(1, 2, 1),
        "picks": ints(0, -1, 0),
    }
    weights |= {"last": ints(-1), "first": ints(-(2**63))}
    for n in range(12):
        x = f"v{rng.integers(max(0, n - 2), n + 1)}"
        y = f"v{n + 1}"
        axis = int(rng.integers(-3, 3))
        weights[f"axis{n}"] = ints(axis)
        nodes += [
            [node("Transpose", x, y, perm=rng.permutation(3).tolist())],
            [node("Reshape", f"{x} merge", y)],
            [node("Slice", f"{x} last first axis{n} last", y)],
            [node("Neg", x, f"n{n}"), node("Concat", f"{x} n{n}", y, axis=axis)],
            [node("Tile", f"{x} repeats", y)],
            [node("Gather", f"{x} picks", y, axis=axis)],
            [node("ReduceSum", f"{x} axis{n}", f"s{n}"), node("Sub", f"{x} s{n}", y)],
            [node("Flatten", x, f"f{n}", axis=axis), node("Unsqueeze", f"f{n} axis{n}", y)],
        ][rng.integers(8)]
    sets = [{"v0": floats(*shape)} for shape in ((2, 3, 4), (1, 1, 1), (5, 1, 9))]
    if executor == "graph":
        assert_matches(make_model(nodes, sets[0], weights), sets[0], executor="graph")
    else:
        assert_matches(make_model(nodes, sets[0], weights, {"v0": ["a", "b", "c"]}), *sets)


def test_splits_of_an_open_axis():
    nodes = [node("Split", "x", "a b c", num_outputs=3), node("Split", "x lengths", "d e", axis=1)]
    sets = [
        {"x": floats(rows, 5), "lengths": ints(cut, 5 - cut)}
        for rows in (3, 5, 8, 9)
        for cut in (0, 2)
    ]
    sets += [{"x": floats(6, 5), "lengths": ints(*lengths)} for lengths in ((2, 2), (7, -2))]
    assert_same_or_refused(make_model(nodes, sets[0], shapes={"x": ["rows", 5]}), sets)


def test_a_table_of_positions_limits_the_sequence():
    nodes = [
        node("Shape", "x", "length", end=1),
        node("Slice", "table zero length", "cut"),
        node("Add", "x cut"),
    ]
    model = make_model(
        nodes, {"x": floats(1, 4)}, {"table": floats(8, 4), "zero": ints(0)}, {"x": ["n", 4]}
    )
    assert_same_or_refused(model, [{"x": floats(length, 4)} for length in range(11)])


def test_attention_with_a_causal_mask_is_right_at_every_size():
    nodes = []
    for name, order in {"q": [0, 2, 1, 3], "k": [0, 2, 3, 1], "v": [0, 2, 1, 3]}.items():
        nodes += [
            node("MatMul", f"x w{name}", f"{name}0"),
            node("Reshape", f"{name}0 heads", f"{name}1"),
        ]
        nodes += [node("Transpose", f"{name}1", name, perm=order)]
    nodes += [node("MatMul", "q k", "scores"), node("Shape", "scores", "square", start=2)]
    nodes += [node("Expand", "never square", "full"), node("Trilu", "full one", "future")]
    nodes += [node("Add", "scores future", "masked"), node("Softmax", "masked", "shares")]
    nodes += [
        node("MatMul", "shares v", "mixed"),
        node("Transpose", "mixed", "back", perm=[0, 2, 1, 3]),
    ]
    nodes += [node("Reshape", "back flat")]
    weights = dict(zip(("wq", "wk", "wv"), floats(3, 8, 8), strict=True), heads=ints(0, 0, 2, 4))
    weights |= {"flat": ints(0, 0, 8), "never": np.float32(-1e9), "one": np.int64(1)}
    sets = [{"x": floats(batch, tokens, 8)} for batch, tokens in ((1, 1), (1, 5), (3, 7), (2, 40))]
    assert_matches(make_model(nodes, sets[0], weights, {"x": ["batch", "tokens", 8]}), *sets)


@pytest.mark.parametrize("executor", ["vm", "graph"])
def test_outputs_may_be_inputs_weights_or_each_other_and_inputs_have_any_name(executor):
    nodes = [node("Identity", "p0", "a"), node("Identity", "w", "b"), node("MatMul", "p0 w", "c")]
    nodes += [node("Identity", "c", "d"), node("Flatten", "c", "e", axis=0)]
    inputs = {"p0": floats(2, 3), "%s \u00e9/../x": floats(1), "p_1": ints(4)}
    model = make_model(nodes, inputs, {"w": floats(3, 4)}, outputs=[*"abcde"])
    assert_matches(model, inputs, executor=executor)
