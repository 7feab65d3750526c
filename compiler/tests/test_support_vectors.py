"""Support vector machines, with each kernel, beside onnxruntime."""

import pytest

from compiler.tests.harness import assert_matches, floats, make_model, node, refusal

_FEATURES = 5


def _machine(operator, vectors, lines, machines, outputs, **attributes):
    attributes = {
        "support_vectors": floats(vectors * _FEATURES).tolist(),
        "coefficients": floats(lines, vectors).ravel().tolist(),
        "rho": (floats(machines) / 4).tolist(),
        "kernel_params": [0.4, -0.5, 3.0],
        **attributes,
    }
    machine = node(operator, "x", outputs, domain="ai.onnx.ml", **attributes)
    return make_model(machine, {"x": floats(1, _FEATURES)}, shapes={"x": ["rows", _FEATURES]})


def _regressor(**attributes):
    return _machine("SVMRegressor", 19, 1, 1, "y", **{"n_supports": 19, **attributes})


def _assert_matches(model):
    assert_matches(model, {"x": floats(1, _FEATURES)}, {"x": floats(70, _FEATURES)})


@pytest.mark.parametrize(
    ("kernel", "counts", "has_probabilities"),
    [
        ("LINEAR", [3, 9, 1, 4], False),
        ("POLY", [6, 11], False),
        ("RBF", [2, 17, 5], False),
        ("SIGMOID", [6, 11], True),
        ("RBF", [3, 9, 1, 4, 2], True),
    ],
)
def test_classifiers(kernel, counts, has_probabilities):
    classes = len(counts)
    pairs = classes * (classes - 1) // 2
    platt = {"prob_a": (floats(pairs) - 2).tolist(), "prob_b": floats(pairs, 1).ravel().tolist()}
    model = _machine(
        *("SVMClassifier", sum(counts), classes - 1, pairs, "label scores"),
        kernel_type=kernel,
        vectors_per_class=counts,
        classlabels_ints=[7, -1, 30, 3, 0][:classes],
        **(platt if has_probabilities else {}),
    )
    _assert_matches(model)


@pytest.mark.parametrize(("kernel", "one_class"), [("LINEAR", 0), ("POLY", 0), ("RBF", 1)])
def test_regressors(kernel, one_class):
    _assert_matches(_regressor(kernel_type=kernel, one_class=one_class))


@pytest.mark.parametrize(
    ("attributes", "words"),
    [
        ({"coefficients": [1.0]}, "expected 19 values as coefficients, found 1"),
        ({"n_supports": 0}, "no support vectors"),
        ({"support_vectors": [1.0] * 19}, "the number of features"),
        ({"post_transform": "PROBIT"}, "post_transform is 'PROBIT'"),
    ],
)
def test_a_machine_whose_parts_do_not_fit_is_refused(attributes, words):
    assert words in refusal(_regressor(**attributes))
