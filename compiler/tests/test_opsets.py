"""Old opsets, in which an operator has another form or meaning than it has today."""

import numpy as np
import pytest

from compiler.tests.harness import assert_matches, floats, ints, make_model, node

WEIGHTS = {
    "row": floats(4),
    "item": abs(floats(3, 4, 4)) + 0.5,
    "scales": np.float32([1, 1, 1.5, 2]),
    "places": ints(1, 0, 2).reshape(1, 1, 1, 3),
    "updates": floats(1, 1, 1, 3),
}


def _old_nodes(opset):
    """All in one model, which is quicker to compile than one for each."""
    every = [
        (range(7, 13), "Softmax", "x", {}),
        (range(7, 13), "Hardmax", "x", {"axis": 2}),
        (range(7, 13), "Unsqueeze", "x", {"axes": [0, 3]}),
        (range(7, 13), "ReduceSum", "x", {"axes": [1, 3]}),
        (range(7, 11), "Clip", "x", {"max": 0.5}),
        (range(7, 11), "Pad", "x", {"pads": [0, 0, 1, 2, 0, 0, 0, 1], "value": 3.0}),
        (range(7, 10), "Slice", "x", {"starts": [1], "ends": [-1], "axes": [2]}),
        (range(7, 9), "Upsample", "x", {"scales": [1.0, 1.0, 1.5, 2.0], "mode": "linear"}),
        (range(9, 10), "Upsample", "x scales", {}),
        (range(10, 11), "Resize", "x scales", {"mode": "linear"}),
        (range(9, 11), "Scatter", "x places updates", {"axis": 3}),
        (range(7, 9), "BatchNormalization", "x item item item item", {"spatial": 0}),
        (range(7, 9), "MeanVarianceNormalization", "x", {"across_channels": 1}),
        (range(7, 9), "MeanVarianceNormalization", "x", {"normalize_variance": 0}),
        (range(7, 17), "LayerNormalization", "x row row", {}),
        (range(7, 10), "ThresholdedRelu", "x", {}),
        (range(7, 10), "Affine", "x", {"alpha": 2.0, "beta": 0.5}),
        (range(7, 10), "ScaledTanh", "x", {"alpha": 2.0, "beta": 0.5}),
        (range(7, 10), "ParametricSoftplus", "x", {"alpha": 2.0, "beta": 0.5}),
        (range(7, 10), "ImageScaler", "x", {"scale": 2.0, "bias": [1.0, 2.0, 3.0]}),
        (range(7, 10), "Crop", "x", {"border": [1, 0, 1, 2]}),
    ]
    return [
        node(operator, inputs, f"y{number}", **attributes)
        for number, (opsets, operator, inputs, attributes) in enumerate(every)
        if opset in opsets
    ]


@pytest.mark.parametrize("opset", [7, 9, 10, 12])
def test_each_operator_is_read_by_the_rules_of_its_opset(opset):
    sets = [{"x": 2 * floats(batch, 3, 4, 4)} for batch in (2, 1)]
    shapes = {"x": ["batch", 3, 4, 4]}
    assert_matches(make_model(_old_nodes(opset), sets[0], WEIGHTS, shapes, opset), *sets)
