"""The support vector machines of ai.onnx.ml, which have libsvm's layout.

A classifier has one machine for each pair of classes, whose positive values favour the first.
"""

from collections.abc import Sequence
from itertools import accumulate, combinations

import numpy as np

from dlr_compile._formats.cases import Array
from dlr_compile._ir.graph import InvalidError, UnsupportedError
from dlr_compile._ir.layout import concatenate, relabel
from dlr_compile._ir.operations.support_vectors import CouplePairs, DecisionValues, SupportDistances
from dlr_compile._ir.reductions import matmul, position_of_extreme, reduce
from dlr_compile._ir.requirements import require_equal
from dlr_compile._ir.tensor import Tensor, constant, result_of, where
from dlr_compile._operators.call import Call, operator
from dlr_compile._operators.features import ML
from dlr_compile._operators.gather import gather
from dlr_compile._operators.predictors import class_labels, feature_rows, label_at

# As in libsvm, no pair's probability is nearer to 0 or 1 than this.
_LEAST_PROBABILITY = 1e-7

# A row of the coefficients, the first support vector, and the one past the last.
_Span = tuple[int, int, int]


@operator("SVMRegressor", domain=ML)
def support_vector_regression(call: Call) -> Tensor:
    count = call.attribute("n_supports")
    values = _decision_values(call, count, [[(0, 0, count)]])
    if call.attribute("one_class"):
        return (values > 0).cast("float32") * 2 - 1
    return values


@operator("SVMClassifier", domain=ML)
def support_vector_classification(call: Call) -> list[Tensor]:
    labels = class_labels(call, "classlabels_ints")
    counts = call.attribute("vectors_per_class") or [0] * len(labels)
    if len(labels) < 2 or len(counts) != len(labels) or min(counts) < 0:
        raise InvalidError(
            f"expected a count of support vectors for each of 2 or more classes, found {counts} "
            f"for {len(labels)}"
        )
    starts = [0, *accumulate(counts)]
    pairs = [*combinations(range(len(labels)), 2)]
    spans = [
        [
            (second - 1, starts[first], starts[first + 1]),
            (first, starts[second], starts[second + 1]),
        ]
        for first, second in pairs
    ]
    values = _decision_values(call, starts[-1], spans)

    favours_first = values > 0
    wins = _by_classes(favours_first, ~favours_first, len(labels))
    votes = reduce("add", where(wins, constant(1 - np.eye(len(labels)), "int32"), 0), [2], False)
    label = label_at(labels, position_of_extreme(votes, 1, largest=True))
    if call.attribute("prob_a") or call.attribute("prob_b"):
        return [label, _probabilities(call, values, len(labels))]
    # ONNX does not say what two classes give, so this follows onnxruntime.
    return [label, concatenate([-values, values], 1) if len(labels) == 2 else values]


def _by_classes(of_first: Tensor, of_second: Tensor, classes: int) -> Tensor:
    """Arranges two values for each pair as [rows, class, opponent]. The diagonal is arbitrary."""
    firsts, seconds = np.triu_indices(classes, 1)
    places = np.zeros((classes, classes), "int64")
    places[firsts, seconds] = np.arange(len(firsts))
    places[seconds, firsts] = np.arange(len(firsts)) + len(firsts)
    return gather(concatenate([of_first, of_second], 1), constant(places), 1)


def _probabilities(call: Call, values: Tensor, classes: int) -> Tensor:
    """Applies Platt's sigmoid to each pair's value, and couples the results."""
    slopes, offsets = (_floats(call, name, int(values.shape[1])) for name in ("prob_a", "prob_b"))
    logits = values * constant(slopes) + constant(offsets)

    def bounded_sigmoid(x: Tensor) -> Tensor:
        at_least = x.apply("sigmoid").apply("maximum", _LEAST_PROBABILITY)
        return at_least.apply("minimum", 1 - _LEAST_PROBABILITY)

    beats = _by_classes(bounded_sigmoid(-logits), bounded_sigmoid(logits), classes)
    return result_of(CouplePairs(), [beats], "float32", beats.shape[:2])


def _floats(call: Call, name: str, count: int) -> Array:
    values = np.array(call.required(name), "float32")
    if values.size != count:
        raise InvalidError(f"expected {count} values as {name}, found {values.size}")
    return values


def _decision_values(call: Call, count: int, spans: Sequence[Sequence[_Span]]) -> Tensor:
    """The value of each machine for each row. `count` is the number of support vectors."""
    call.choice("post_transform", "NONE")
    if count < 1:
        raise UnsupportedError("it has no support vectors; export it as a linear model")
    vectors = np.array(call.required("support_vectors"), "float32")
    if vectors.size % count:
        raise InvalidError(f"cannot share {vectors.size} values among {count} support vectors")
    vectors = vectors.reshape(count, -1)
    lines = 1 + max(line for machine in spans for line, _, _ in machine)
    coefficients = _floats(call, "coefficients", lines * count).reshape(lines, count)
    intercepts = constant(_floats(call, "rho", len(spans)))
    x = feature_rows(call).cast("float32")
    features = require_equal(vectors.shape[1], x.shape[1], "the number of features")
    x = relabel(x, [x.shape[0], features])

    kernel = call.choice("kernel_type", "LINEAR", "POLY", "RBF", "SIGMOID")
    if kernel == "LINEAR":
        call.ignore("kernel_params")
        return matmul(x, _normals(vectors, coefficients, spans)) + intercepts
    operands = [_kernel_values(call, kernel, x, vectors), constant(coefficients)]
    operands += [constant(spans, "int64"), intercepts]
    return result_of(DecisionValues(), operands, "float32", [x.shape[0], len(spans)])


def _normals(vectors: Array, coefficients: Array, spans: Sequence[Sequence[_Span]]) -> Tensor:
    """The normal of each linear machine as a column, which does for all its support vectors."""
    wide = coefficients.astype("float64")
    normals = [
        sum(wide[line, start:stop] @ vectors[start:stop] for line, start, stop in machine)
        for machine in spans
    ]
    return constant(np.transpose(normals), "float32")


def _kernel_values(call: Call, kernel: str, x: Tensor, vectors: Array) -> Tensor:
    gamma, offset, degree = map(float, _floats(call, "kernel_params", 3))
    if kernel == "RBF":
        shape = [x.shape[0], len(vectors)]
        distances = result_of(SupportDistances(), [x, constant(vectors)], "float32", shape)
        return (distances * -gamma).apply("exp")
    products = matmul(x, constant(vectors.T)) * gamma + offset
    return products.apply("tanh") if kernel == "SIGMOID" else products.apply("power", degree)
