"""Mends what skl2onnx writes otherwise than scikit-learn computes it, where the graph shows that.

Each repair looks for the faulty form itself, so an export that is right stays as it is.
"""

import numpy as np
import onnx

from dlr_compile._onnx.classical.editing import (
    Graph,
    attribute,
    replace_attribute,
    replace_operator,
)
from dlr_compile._onnx.classical.encoders import (
    keep_fractions_unknown,
    refuse_unknown_ordinals,
    restore_missing_ordinals,
)
from dlr_compile._onnx.classical.xgboost import restore_xgboost
from dlr_compile._onnx.refusals import RefusedError
from dlr_compile._progress import say

_DISCRIMINANT = "LinearDiscriminantAnalysis"
_REGRESSIONS = ("LogisticRegression", "LogisticRegressionCV")
_CLASSIFIER_KEY = "linear_classifier"
# skl2onnx takes no neighbour to be nearer than this.
_LEAST_DISTANCE = 1e-6


def repair(graph: Graph) -> None:
    if not graph.is_from_scikit_learn:
        return
    for node in graph.nodes("CastLike"):
        _join_without_loss(graph, node)
    _round_features_of_trees(graph)
    # This reads the transformers as skl2onnx wrote them, so it comes before their repairs.
    restore_xgboost(graph)
    for operators, restore, feature in (
        (["Log"], _restore_sublinear_counts, "sublinear_tf"),
        (["Max"], _restore_distance_weights, 'weights="distance"'),
        (["LinearClassifier", "Softmax"], _restore_log_odds, _DISCRIMINANT),
        (["Concat"], restore_missing_ordinals, "OrdinalEncoder's NaN for a missing cell"),
    ):
        if sum(restore(graph, node) for node in graph.nodes(*operators)):
            say(f"{feature} is computed as in scikit-learn, from which the export differs")
    refuse_unknown_ordinals(graph)
    keep_fractions_unknown(graph)


def _join_without_loss(graph: Graph, result: onnx.NodeProto) -> None:
    """The export casts a frame's columns to the type of the first, and joins them as float32."""
    joined = graph.producer(result.input[0], "FeatureVectorizer")
    if joined is None or joined.input[0] != result.input[1]:
        return
    parts = [*joined.input]
    casts = [graph.producer(it, "Cast") for it in parts]
    if any(it and attribute(it, "to") == onnx.TensorProto.INT64 for it in casts[1:]):
        parts[1:] = [it.input[0] if it else name for it, name in zip(casts, parts, strict=True)][1:]
        parts = [graph.computed("Cast", it, to=onnx.TensorProto.DOUBLE) for it in parts]
    replace_operator(result, "Concat", parts)
    replace_attribute(result, "axis", "axis", 1)


def _round_features_of_trees(graph: Graph) -> None:
    """A feature that equals a threshold must still do so when the threshold is a float32."""
    for node in graph.nodes("TreeEnsembleClassifier", "TreeEnsembleRegressor"):
        if attribute(node, "nodes_values"):
            node.input[0] = graph.computed("Cast", node.input[0], to=onnx.TensorProto.FLOAT)


def _is_all(graph: Graph, name: str, value: float) -> bool:
    array = graph.constant(name)
    return array is not None and bool(np.all(array == value))


def _restore_sublinear_counts(graph: Graph, logarithm: onnx.NodeProto) -> bool:
    """The export has log(1 + n) in the place of 1 + log(n)."""
    addition = graph.producer(logarithm.input[0], "Add")
    # Only its name tells it from a logarithm that the user asked for.
    if addition is None or "plus1logged" not in logarithm.output[0]:
        return False
    counts, ones = addition.input
    if not _is_all(graph, ones, 1):
        return False
    # A count of 0 stays 0. Others may be below 1, if a TfidfTransformer gets weighted ones.
    occurs = graph.computed("Sign", counts)
    positive = graph.computed("Add", counts, graph.computed("Sub", ones, occurs))
    replace_operator(logarithm, "Add", [graph.computed("Log", positive), occurs])
    return True


def _restore_distance_weights(graph: Graph, floor: onnx.NodeProto) -> bool:
    """The export negates the neighbours' distances before it bounds them, so all weigh alike."""
    if len(floor.input) != 2 or not _is_all(graph, floor.input[1], _LEAST_DISTANCE):
        return False

    def negation(name: str) -> onnx.NodeProto | None:
        product = graph.producer(name, "Mul")
        return product if product and _is_all(graph, product.input[1], -1) else None

    # Before opset 11 it negates them first, and takes the largest.
    after = negation(floor.input[0])
    nearest = graph.producer((after or floor).input[0], "TopK")
    if nearest is None:
        return False
    is_largest = attribute(nearest, "largest", 1)
    is_negated = not is_largest if after else is_largest and negation(nearest.input[0])
    if not is_negated:
        return False
    floor.input[0] = graph.computed("Neg", floor.input[0])
    return True


def _restore_log_odds(graph: Graph, node: onnx.NodeProto) -> bool:
    """For two classes the export takes the softmax of [-d, d], and scikit-learn their sigmoid."""
    if not _is_softmax_of_opposites(graph, node):
        return False
    # Only a model that is exported by itself has its class in its name.
    named = graph.proto.name.removeprefix("ONNX(").removesuffix(")")
    kind = graph.stated(_CLASSIFIER_KEY) or named
    if kind in _REGRESSIONS:
        return False
    if kind != _DISCRIMINANT:
        reason = (
            f"the export has doubled the log-odds if this is a {_DISCRIMINANT}, and not if it is "
            'a LogisticRegression with multi_class="multinomial"; state which before saving the '
            f"model: model.metadata_props.add(key={_CLASSIFIER_KEY!r}, value={_DISCRIMINANT!r})"
        )
        raise RefusedError([graph.refusal(node, reason)])
    if node.op_type == "Softmax":
        replace_operator(node, "Sigmoid", node.input)
    else:
        replace_attribute(node, "post_transform", "post_transform", "LOGISTIC")
    return True


def _is_softmax_of_opposites(graph: Graph, node: onnx.NodeProto) -> bool:
    if node.op_type == "LinearClassifier":
        is_softmax = attribute(node, "post_transform") == "SOFTMAX"
        is_binary = len(attribute(node, "intercepts", [])) == 2
        return is_softmax and is_binary and not attribute(node, "multi_class")
    # For float64 the classifier is spelt out.
    addition = graph.producer(node.input[0], "Add")
    product = addition and graph.producer(addition.input[0], "MatMul")
    if addition is None or product is None:
        return False
    return all(
        it is not None and it.shape[1:] == (2,) and np.array_equal(it[:, 0], -it[:, 1])
        for it in map(graph.constant, (product.input[1], addition.input[1]))
    )
