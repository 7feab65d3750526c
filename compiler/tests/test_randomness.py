"""Random operators cannot be compared with onnxruntime, so their distributions are checked."""

import numpy as np
import pytest

from compiler.tests.harness import compiled, make_model, node

COUNT = 40_000


@pytest.mark.parametrize(
    ("operator", "attributes", "mean", "deviation"),
    [
        ("RandomUniformLike", {"low": 1.0, "high": 4.0}, 2.5, 3 / 12**0.5),
        ("RandomNormalLike", {"mean": -2.0, "scale": 0.5}, -2, 0.5),
        ("Bernoulli", {}, 0.2, 0.4),
    ],
)
def test_each_run_draws_new_numbers_of_the_distribution(operator, attributes, mean, deviation):
    inputs = {"x": np.full(COUNT, 0.2, "float32")}
    run = compiled(make_model(node(operator, "x", seed=1.0, **attributes), inputs))
    (first,) = run(inputs)
    (second,) = run(inputs)
    assert (first.mean(), first.std()) == pytest.approx((mean, deviation), abs=0.02)
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.03


def test_classes_are_drawn_by_their_logits():
    inputs = {"x": np.float32([[0, -np.inf, np.log(3)]])}
    model = make_model(node("Multinomial", "x", sample_size=COUNT, seed=1.0), inputs)
    (drawn,) = compiled(model)(inputs)
    assert np.bincount(drawn[0]) / COUNT == pytest.approx([0.25, 0, 0.75], abs=0.01)
