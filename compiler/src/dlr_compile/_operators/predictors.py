"""The linear models and the tree ensembles of ai.onnx.ml.

ONNX hardly specifies binary classifiers that have a single score, so those follow onnxruntime.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import Any

import numpy as np

from dlr_compile._ir.activations import softmax
from dlr_compile._ir.forest import Forest, Split, walk
from dlr_compile._ir.graph import InvalidError, UnsupportedError
from dlr_compile._ir.layout import concatenate, reshape, take_range
from dlr_compile._ir.operations.features import ABOVE, BELOW, EQUAL, MISSING
from dlr_compile._ir.reductions import matmul, position_of_extreme, reduce
from dlr_compile._ir.tensor import Tensor, constant, where
from dlr_compile._operators.call import Call, operator
from dlr_compile._operators.features import ML, NO_STRINGS, as_floats
from dlr_compile._operators.gather import gather

# These three are in the order of the numbers that TreeEnsemble gives them.
_TRANSFORMS = ("NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT")
_AGGREGATES = {"AVERAGE": "add", "SUM": "add", "MIN": "minimum", "MAX": "maximum"}
_MODES = {
    "BRANCH_LEQ": BELOW | EQUAL,
    "BRANCH_LT": BELOW,
    "BRANCH_GTE": ABOVE | EQUAL,
    "BRANCH_GT": ABOVE,
    "BRANCH_EQ": EQUAL,
    "BRANCH_NEQ": BELOW | ABOVE | MISSING,
    "BRANCH_MEMBER": 0,
}
# SOFTMAX_ZERO treats a score of at most this magnitude as 0.
_NEGLIGIBLE = 1e-7


def feature_rows(call: Call) -> Tensor:
    x = call.input()
    if x.rank not in (1, 2):
        raise InvalidError(f"expected features of rank 1 or 2, found {x}")
    return as_floats(reshape(x, [1, x.size]) if x.rank == 1 else x)


def _named(call: Call, attribute: str, names: Sequence[str]) -> str:
    if call.operator == "TreeEnsemble":
        return names[int(call.choice(attribute, *range(len(names))))]
    return str(call.choice(attribute, *names))


def _probit(p: Tensor) -> Tensor:
    """The probit function, by Winitzki's approximation of the inverse erf, as in onnxruntime."""
    x = p * 2 - 1
    logarithm = ((1 - x) * (1 + x)).apply("log")
    middle = logarithm * 0.5 + 2 / (math.pi * 0.147)
    square = (middle * middle - logarithm / 0.147).apply("sqrt") - middle
    return x.apply("sign") * (square * 2).apply("sqrt")


def _transformed(call: Call, scores: Tensor) -> Tensor:
    transform = _named(call, "post_transform", _TRANSFORMS)
    if transform == "PROBIT":
        return _probit(scores)
    # onnxruntime leaves a lone score as it is.
    if transform == "NONE" or scores.shape[1] == 1:
        return scores
    if transform == "LOGISTIC":
        return scores.apply("sigmoid")
    if transform == "SOFTMAX":
        return softmax(scores, 1)
    powers = (scores - reduce("maximum", scores, [1])).apply("exp")
    powers = where(scores.apply("abs") > _NEGLIGIBLE, powers, powers * scores)
    return powers / reduce("add", powers, [1])


def _linear(call: Call, targets: int) -> Tensor:
    coefficients = call.required("coefficients")
    if targets < 1 or len(coefficients) % targets:
        raise InvalidError(f"cannot share {len(coefficients)} coefficients among {targets} targets")
    weights = constant(np.reshape(coefficients, (targets, -1)).T, "float32")
    return _offset(
        matmul(feature_rows(call).cast("float32"), weights), call.attribute("intercepts")
    )


def _offset(scores: Tensor, values: Sequence[float] | None) -> Tensor:
    if values and len(values) != scores.shape[1]:
        raise InvalidError(f"expected {scores.shape[1]} values to add, found {len(values)}")
    return scores + constant(values, scores.dtype) if values else scores


def class_labels(call: Call, attribute: str) -> list[int]:
    if call.attribute("classlabels_strings"):
        raise UnsupportedError(NO_STRINGS)
    return list(call.required(attribute))


def label_at(labels: Sequence[int], positions: Tensor) -> Tensor:
    return gather(
        constant(labels, "int64"), reshape(positions.cast("int64"), positions.shape[:1]), 0
    )


@operator("LinearRegressor", domain=ML)
def linear_regression(call: Call) -> Tensor:
    return _transformed(call, _linear(call, call.attribute("targets")))


@operator("LinearClassifier", domain=ML)
def linear_classification(call: Call) -> list[Tensor]:
    call.ignore("multi_class")
    labels = class_labels(call, "classlabels_ints")
    scores = _linear(call, len(call.attribute("intercepts") or labels))
    if scores.shape[1] != 1:
        winners = position_of_extreme(scores, 1, largest=True)
        return [label_at(labels, winners), _transformed(call, scores)]
    if len(labels) != 2:
        return [label_at([0, 1], scores > 0), _transformed(call, scores)]
    return [label_at(labels, scores > 0), _both_classes(call, scores, is_probability=True)]


def _both_classes(call: Call, score: Tensor, is_probability: bool) -> Tensor:
    """The scores of both classes of a binary classifier, from that of the second."""
    transform = _named(call, "post_transform", _TRANSFORMS)
    if transform == "PROBIT":
        return _probit(concatenate([1 - score, score], 1))
    if transform == "LOGISTIC":
        return concatenate([-score, score], 1).apply("sigmoid")
    return concatenate([1 - score if is_probability else -score, score], 1)


def _listed(call: Call, name: str) -> list[Any]:
    """An attribute that is a list or a tensor, perhaps under a second name."""
    found = call.attribute(f"{name}_as_tensor") or call.attribute(name) or []
    return np.ravel(np.asarray(found.known)).tolist() if isinstance(found, Tensor) else list(found)


def _table(call: Call, *names: str) -> list[tuple[Any, ...]]:
    columns = [_listed(call, name) for name in names]
    if len({len(column) for column in columns}) > 1:
        raise InvalidError(f"expected {', '.join(names)} to have one length")
    return list(zip(*columns, strict=True))


def _outcomes(call: Call, modes: Sequence[str]) -> list[int]:
    """For each tree node, the bit mask of the comparison outcomes that make it true."""
    call.ignore("nodes_hitrates", "nodes_hitrates_as_tensor")
    if unknown := {*modes} - {*_MODES, "LEAF"}:
        raise InvalidError(f"expected the mode of a node, found {min(unknown)!r}")
    tracks = _listed(call, "nodes_missing_value_tracks_true")
    return [
        _MODES.get(mode, 0) | (MISSING if node < len(tracks) and tracks[node] else 0)
        for node, mode in enumerate(modes)
    ]


def _forest_by_ids(call: Call, prefix: str, targets: int) -> Forest:
    """Reads the forest of the older operators, which name a node by its tree's id and its own."""
    ids = _table(call, "nodes_treeids", "nodes_nodeids", "nodes_modes")
    numbers: dict[tuple[int, int], int] = {}
    roots: dict[int, int] = {}
    leaves: list[list[tuple[int, float]]] = []
    for position, (tree, node, mode) in enumerate(ids):
        numbers[tree, node] = ~len(leaves) if mode == "LEAF" else position - len(leaves)
        roots.setdefault(tree, numbers[tree, node])
        if mode == "LEAF":
            leaves.append([])

    def number(tree: int, node: int) -> int:
        if (tree, node) not in numbers:
            raise InvalidError(f"tree {tree} has no node {node}")
        return numbers[tree, node]

    names = ("treeids", "modes", "featureids", "values", "truenodeids", "falsenodeids")
    nodes = _table(call, *(f"nodes_{name}" for name in names))
    outcomes = _outcomes(call, [mode for _, _, mode in ids])
    splits = [
        Split(feature, value, outcomes[n], number(tree, if_true), number(tree, if_false))
        for n, (tree, mode, feature, value, if_true, if_false) in enumerate(nodes)
        if mode != "LEAF"
    ]
    votes = _table(call, *(f"{prefix}_{name}" for name in ("treeids", "nodeids", "ids", "weights")))
    for tree, node, target, weight in votes:
        if number(tree, node) < 0:
            leaves[~number(tree, node)].append((target, weight))
    return Forest(list(roots.values()), splits, leaves, targets)


def _forest_by_positions(call: Call) -> Forest:
    names = (
        "modes",
        "featureids",
        "splits",
        "truenodeids",
        "trueleafs",
        "falsenodeids",
        "falseleafs",
    )
    nodes = _table(call, *(f"nodes_{name}" for name in names))
    known = dict(enumerate(_MODES))
    modes = [known.get(mode, str(mode)) for mode, *_ in nodes]
    outcomes = _outcomes(call, modes)
    members = iter(_listed(call, "membership_values"))
    splits = []
    for n, (_, feature, value, if_true, true_leaf, if_false, false_leaf) in enumerate(nodes):
        children = (_child(if_true, true_leaf), _child(if_false, false_leaf))
        own = _next_set(members) if modes[n] == "BRANCH_MEMBER" else ()
        splits.append(Split(feature, value, outcomes[n], *children, own))
    leaves = [[vote] for vote in _table(call, "leaf_targetids", "leaf_weights")]
    roots = [_child(root, False) for root in call.required("tree_roots")]
    return Forest(roots, splits, leaves, call.required("n_targets"))


def _child(position: int, is_leaf: bool) -> int:
    if position < 0:
        raise InvalidError(f"expected the position of a node, found {position}")
    return ~position if is_leaf else position


def _next_set(members: Iterator[float]) -> tuple[float, ...]:
    return tuple(takewhile(lambda value: not math.isnan(value), members))


@operator("TreeEnsemble", "TreeEnsembleRegressor", domain=ML)
def tree_regression(call: Call) -> Tensor:
    if call.operator == "TreeEnsemble":
        forest = _forest_by_positions(call)
        dtype = call.input().dtype
    else:
        forest = _forest_by_ids(call, "target", call.required("n_targets"))
        dtype = "float32"
    aggregate = _named(call, "aggregate_function", list(_AGGREGATES))
    scores, _ = walk(forest, feature_rows(call), _AGGREGATES[aggregate])
    if aggregate == "AVERAGE":
        scores = scores / len(forest.roots)
    return _transformed(call, _offset(scores, _listed(call, "base_values"))).cast(dtype)


@operator("TreeEnsembleClassifier", domain=ML)
def tree_classification(call: Call) -> list[Tensor]:
    labels = class_labels(call, "classlabels_int64s")
    if len(labels) < 2:
        raise InvalidError(f"expected at least 2 classes, found {len(labels)}")
    forest = _forest_by_ids(call, "class", len(labels))
    scores, reached = walk(forest, feature_rows(call), "add")
    base = _listed(call, "base_values")
    if len(labels) == 2:
        return _two_classes(call, forest, labels, scores, reached)
    scores = _offset(scores, base)
    winners = position_of_extreme(scores if base else where(reached, scores, -math.inf), 1, True)
    return [label_at(labels, winners), _transformed(call, scores).cast("float32")]


def _two_classes(
    call: Call, forest: Forest, labels: list[int], scores: Tensor, reached: Tensor
) -> list[Tensor]:
    """The label and the scores of a binary tree classifier.

    Exporters write a single score, that of the second class, under the first class's number.
    """
    votes = [vote for leaf in forest.leaves for vote in leaf]
    has_one_score = len({target for target, _ in votes}) == 1
    is_probability = has_one_score and all(weight >= 0 for _, weight in votes)
    base = _listed(call, "base_values")
    first, second = (take_range(scores, 1, column, 1) for column in range(2))
    has_second = take_range(reached, 1, 1, 1)
    if len(base) == 2:
        second = where(has_second, first, second) + base[1]
        first = where(has_second, -second, first + base[0])
    elif base:
        first = first + base[0]
    results = _transformed(call, concatenate([first, second], 1))
    if len(base) != 2:
        results = where(has_second, results, _both_classes(call, first, is_probability))
    wins = where(has_second, second, first) > (0.5 if is_probability else 0)
    return [label_at(labels if has_one_score else [0, 1], wins), results.cast("float32")]
