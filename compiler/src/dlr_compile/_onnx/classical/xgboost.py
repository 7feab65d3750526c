"""Gives XGBoost's trees their features as they get them at the end of a scikit-learn pipeline."""

from collections.abc import Sequence

import numpy as np
import onnx

from dlr_compile._onnx.classical.editing import Graph, attribute, replace_attribute
from dlr_compile._onnx.classical.features import Feature, features_in
from dlr_compile._onnx.refusals import RefusedError
from dlr_compile._progress import say

# No other trees that skl2onnx exports compare so.
_SPLIT = "BRANCH_LT"
_EPSILON = float(np.finfo("float32").eps)
# How many of those a transformer's arithmetic may be off by, relative to its result.
_ROUNDINGS = 4


def restore_xgboost(graph: Graph) -> None:
    """Takes trees whose features are float32."""
    ensembles = graph.nodes("TreeEnsembleClassifier", "TreeEnsembleRegressor")
    ensembles = [it for it in ensembles if _SPLIT in attribute(it, "nodes_modes", [])]
    known = features_in(graph) if ensembles else {}
    for node in ensembles:
        features = known.get(node.input[0], [])
        columns = attribute(node, "nodes_featureids")
        thresholds = attribute(node, "nodes_values")
        if not thresholds or max(columns) >= len(features):
            continue
        splits = {
            place: features[columns[place]]
            for place, mode in enumerate(attribute(node, "nodes_modes"))
            if mode == _SPLIT
        }
        if any(_parts_only_missing(it, thresholds[place]) for place, it in splits.items()):
            _read_zeros_as_missing(graph, node, features)
        # A threshold is a value that training saw, which must not fall below it by rounding.
        lowered = [
            it - _rounding(splits[place], it) if place in splits else it
            for place, it in enumerate(thresholds)
        ]
        replace_attribute(node, "nodes_values", "nodes_values", lowered)


def _rounding(feature: Feature, value: float) -> float:
    """How far the export may be from a value that scikit-learn computes."""
    is_rounded = feature.is_computed and np.isfinite(value)
    return _EPSILON * (_ROUNDINGS * abs(value) + feature.shift) if is_rounded else 0


def _parts_only_missing(feature: Feature, threshold: float) -> bool:
    """Whether no dense matrix could have taught a split, of a column that is never missing."""
    if feature.is_count and threshold % 0.5:
        return True
    is_below = np.isfinite(feature.lowest) and threshold <= feature.lowest
    return bool(is_below or threshold > feature.highest + _rounding(feature, threshold))


def _read_zeros_as_missing(graph: Graph, node: onnx.NodeProto, features: Sequence[Feature]) -> None:
    if any(it.shift and abs(it.filler) <= _rounding(it, 0) for it in features):
        reason = (
            "XGBoost was trained on a sparse matrix, whose zeros it reads as missing, and the "
            "export does not say whether a cell that is filled in and centred is exactly zero; "
            "train with sparse_threshold=0 in the ColumnTransformer"
        )
        raise RefusedError([graph.refusal(node, reason)])
    x = node.input[0]
    zeros = graph.add_constant(f"{x}_zeros", np.array([_rounding(it, 0) for it in features], "f4"))
    missing = graph.add_constant(f"{x}_missing", np.array(np.nan, "float32"))
    is_present = graph.computed("Greater", graph.computed("Abs", x), zeros)
    node.input[0] = graph.computed("Where", is_present, x, missing)
    say("XGBoost was trained on a sparse matrix, so zeros are missing, unlike in the export")
