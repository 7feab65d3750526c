"""The kernel that takes a recurrent layer through all its steps."""

import numpy as np
import pytest

from compiler.tests.cores import kinds, on_each_core
from compiler.tests.harness import assert_matches, floats, make_model, node

FEATURES = 5
WIDTH = 19
GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
OPEN = {"x": ["steps", "batch", FEATURES], "lengths": ["batch"], "h": [2, "batch", WIDTH]}


def check(operator, sizes, shapes, attributes, width=WIDTH, direction="bidirectional", **options):
    columns = GATES[operator] * width
    count = 2 if direction == "bidirectional" else 1
    weights = {
        "w": floats(count, columns, FEATURES),
        "r": floats(count, columns, width) / (3 * width / WIDTH),
        "b": floats(count, 2 * columns),
    }
    sets = [
        {
            "x": floats(steps, batch, FEATURES),
            "lengths": (steps - np.arange(batch, dtype="int32") * 2) % (steps + 1),
            "h": floats(count, batch, width),
        }
        for steps, batch in sizes
    ]
    names = (
        ("x w r b lengths h h", "y last cell")
        if operator == "LSTM"
        else ("x w r b lengths h", "y last")
    )
    layer = node(operator, *names, hidden_size=width, direction=direction, **attributes)
    model = assert_matches(make_model(layer, sets[0], weights, shapes), *sets, **options)
    assert ("recurrence" if width == WIDTH else "shared_steps") in kinds(model)


@on_each_core
def test_an_lstm_takes_sequences_of_any_number_and_length(platform):
    check("LSTM", [(6, 3), (1, 1), (4, 23)], OPEN, {}, platform=platform)


@pytest.mark.parametrize(("batch", "shapes"), [(1, None), (21, None), (7, OPEN)])
@pytest.mark.parametrize(
    ("operator", "attributes"),
    [
        ("LSTM", {}),
        ("GRU", {}),
        ("GRU", {"linear_before_reset": 1}),
        ("RNN", {"activations": ["Relu", "Relu"]}),
    ],
)
def test_each_cell_is_right_in_both_directions(operator, attributes, batch, shapes):
    check(operator, [(5, batch)], shapes, attributes)


@on_each_core
def test_the_steps_of_a_wide_lstm_are_shared_between_threads(platform):
    shapes = {**OPEN, "h": [1, "batch", 256]}
    check("LSTM", [(6, 3), (1, 1), (4, 23)], shapes, {}, 256, "forward", platform=platform)


@pytest.mark.parametrize(("batch", "direction"), [(1, "forward"), (5, "reverse")])
@pytest.mark.parametrize(
    ("operator", "attributes", "width"),
    [("LSTM", {}, 256), ("GRU", {"linear_before_reset": 1}, 320), ("RNN", {}, 512)],
)
def test_each_wide_cell_is_right(operator, attributes, width, batch, direction):
    check(operator, [(5, batch)], None, attributes, width, direction)
