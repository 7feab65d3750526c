"""Mends what skl2onnx writes otherwise than scikit-learn computes it, where the graph shows that.

Each repair looks for the faulty form itself, so an export that is right stays as it is.
"""

import math

import numpy as np
import onnx

from dlr_compile._onnx.classical.editing import (
    Graph,
    attribute,
    replace_attribute,
    replace_operator,
)
from dlr_compile._onnx.protos import name_of
from dlr_compile._progress import say, warn


def repair(graph: Graph) -> None:
    if not graph.is_from_scikit_learn:
        return
    for operator, restore, feature in (
        ("Log", _restore_sublinear_counts, "sublinear_tf"),
        ("Max", _restore_distance_weights, 'weights="distance"'),
        ("Concat", _restore_missing_ordinals, "OrdinalEncoder's NaN for a missing cell"),
    ):
        if sum(restore(graph, node) for node in graph.nodes(operator)):
            say(f"{feature} is computed as in scikit-learn, from which the export differs")
    for node in graph.nodes("LinearClassifier"):
        if len(attribute(node, "intercepts", [])) == 2 and _is_softmax(node):
            warn(
                f"if {name_of(node)} is a LinearDiscriminantAnalysis, the export has doubled its "
                "log-odds, so the labels are scikit-learn's and the probabilities are not"
            )


def _is_softmax(node: onnx.NodeProto) -> bool:
    return bool(attribute(node, "post_transform") == "SOFTMAX")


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

    def added(operator: str, *inputs: str) -> str:
        return graph.add_node(operator, inputs, graph.new_name(f"{counts}_{operator.lower()}"))

    # A count of 0 stays 0.
    terms = [added("Log", added("Max", counts, ones)), added("Min", counts, ones)]
    replace_operator(logarithm, "Add", terms)
    return True


def _restore_distance_weights(graph: Graph, floor: onnx.NodeProto) -> bool:
    """The export negates the neighbours' distances before it bounds them, so all weigh alike."""
    negation = graph.producer(floor.input[0], "Mul")
    if negation is None or not _is_all(graph, negation.input[1], -1):
        return False
    nearest = graph.producer(negation.input[0], "TopK")
    if nearest is None or attribute(nearest, "largest", 1):
        return False
    floor.input[0] = negation.input[0]
    return True


def _restore_missing_ordinals(graph: Graph, joined: onnx.NodeProto) -> bool:
    """The export numbers the category NaN like the others. `joined` has an encoder's columns."""
    encoders = []
    for name in joined.input:
        column = graph.producer(name, "Reshape")
        if not (encoder := column and graph.producer(column.input[0], "LabelEncoder")):
            return False
        encoders.append(encoder)
    if not any(map(_numbers_nan, encoders)):
        return False
    for encoder in encoders:
        has_integers = bool(attribute(encoder, "values_int64s"))
        values = [*map(float, _values_of(encoder))]
        if _numbers_nan(encoder):
            values[-1] = math.nan
        replace_attribute(encoder, "values_int64s", "values_floats", values)
        # An encoder of strings must stay without a default, which shows that it refuses others.
        implied = -1 if has_integers and not attribute(encoder, "keys_strings") else None
        if (default := attribute(encoder, "default_int64", implied)) is not None:
            replace_attribute(encoder, "default_int64", "default_float", float(default))
    return True


def _values_of(encoder: onnx.NodeProto) -> list[float]:
    return list(attribute(encoder, "values_int64s") or attribute(encoder, "values_floats", []))


def _numbers_nan(encoder: onnx.NodeProto) -> bool:
    keys = attribute(encoder, "keys_strings") or attribute(encoder, "keys_floats") or [None]
    return str(keys[-1]) == "nan" and _values_of(encoder) == [*range(len(keys))]
