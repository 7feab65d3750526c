"""Sequences whose length only a run knows, as exporters write them for lists in loops."""

import numpy as np
import pytest
from onnx import TensorProto, helper

from compiler.tests.harness import RunError, assert_matches, floats, ints, make_model, node, refusal

SHAPES = {"x": ["rows", "columns", 2]}


def _collecting(nodes, steps="count", start="nothing"):
    """A loop that carries the list `before`, of which `nodes` make `after`."""
    inputs = [
        helper.make_tensor_value_info("step", TensorProto.INT64, []),
        helper.make_tensor_value_info("go", TensorProto.BOOL, []),
        helper.make_tensor_sequence_value_info("before", TensorProto.FLOAT, None),
    ]
    outputs = [*map(helper.make_empty_tensor_value_info, ("on", "after"))]
    body = helper.make_graph([node("Identity", "go", "on"), *nodes], "body", inputs, outputs)
    return [
        node("SequenceEmpty", "", "nothing"),
        node("Loop", f"{steps} - {start}", "list", body=body),
    ]


@pytest.mark.parametrize("split", ["", "one"])
def test_a_loop_takes_a_tensor_apart_and_stacks_what_it_makes(split):
    step = [
        node("SequenceAt", "parts step", "part"),
        node("Neg", "part", "minus"),
        node("SequenceInsert", "before part", "between"),
        node("SequenceInsert", "between minus", "after"),
    ]
    nodes = [
        node("SplitToSequence", f"x {split}", "parts", axis=1, keepdims=0),
        node("SequenceLength", "parts", "count"),
        *_collecting(step),
        node("ConcatFromSequence", "list", "stack", axis=1, new_axis=1),
        node("ConcatFromSequence", "list", "row", axis=-1),
    ]
    sets = [{"x": floats(*sizes, 2)} for sizes in ((2, 5), (1, 1), (3, 40))]
    model = make_model(nodes, sets[0], {"one": np.int64(1)}, SHAPES, outputs=["stack", "row"])
    run = assert_matches(model, *sets)
    with pytest.raises(RunError, match="the length of the sequence to be at least 1, found 0"):
        run({"x": floats(2, 0, 2)})


def test_collected_items_may_differ_in_the_axis_that_joins_them():
    step = [
        node("SequenceAt", "parts step", "part"),
        node("SequenceInsert", "before part", "after"),
    ]
    nodes = [
        node("SplitToSequence", "x lengths", "parts", axis=1),
        node("SequenceLength", "parts", "count"),
        node("SequenceConstruct", "x", "first"),
        *_collecting(step, start="first"),
        node("SequenceInsert", "list x", "longer"),
        node("ConcatFromSequence", "longer", "y", axis=1),
        node("SequenceAt", "longer place", "item"),
    ]
    sets = [
        {"x": floats(rows, sum(lengths), 2), "lengths": ints(*lengths), "place": np.int64(place)}
        for rows, lengths, place in ((2, (1, 0, 4), -2), (1, (3,), 1), (3, (9, 1, 1, 30), 2))
    ]
    shapes = SHAPES | {"lengths": ["parts"]}
    run = assert_matches(make_model(nodes, sets[0], {}, shapes, outputs=["y", "item"]), *sets)
    for name, value, words in (
        ("place", np.int64(5), "5"),
        ("lengths", ints(1, 1), "the axis that is split"),
        ("lengths", ints(-1, 5, 1), "the length of a part"),
    ):
        with pytest.raises(RunError, match=words):
            run(sets[0] | {name: value})


def test_the_last_part_of_an_open_axis_is_shorter_and_cannot_be_stacked():
    step = [
        node("SequenceAt", "parts step", "part"),
        node("SequenceInsert", "before part", "after"),
    ]
    nodes = [
        node("SplitToSequence", "x three", "parts", axis=1),
        node("SequenceLength", "parts", "count"),
        *_collecting(step),
        node("ConcatFromSequence", "list", "y", axis=0, new_axis=1),
    ]
    inputs = {"x": floats(2, 6, 2)}
    model = make_model(nodes, inputs, {"three": np.int64(3)}, SHAPES, outputs=["y"])
    with pytest.raises(RunError, match="agree in axis 1, found 1 and 3"):
        assert_matches(model, inputs)({"x": floats(2, 7, 2)})


def test_a_loop_of_open_length_cannot_read_the_list_that_it_collects():
    step = [node("SequenceErase", "before", "after", name="pop")]
    nodes = [*_collecting(step), node("SequenceLength", "list")]
    message = refusal(make_model(nodes, {"count": np.array(2)}, outputs=["y"]))
    assert "'pop' (SequenceErase, opset 21)" in message
    assert "fix the length with --dim" in message
