"""Decision trees, and the tables that the graph keeps them in."""

import math
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from itertools import accumulate

import numpy as np

from dlr_compile._ir.graph import InvalidError
from dlr_compile._ir.operations.features import ABOVE, BELOW, EQUAL, MISSING, WalkForest
from dlr_compile._ir.requirements import require_at_least
from dlr_compile._ir.tensor import Tensor, constant, results_of


@dataclass(frozen=True)
class Split:
    """An inner node of a decision tree.

    A child is the index of a split, or the complement (`~`) of the index of a leaf.
    """

    feature: int
    threshold: float
    outcomes: int
    if_true: int
    if_false: int
    # The feature values that make the split true, whatever the comparison with the threshold gives.
    members: tuple[float, ...] = ()


@dataclass(frozen=True)
class Forest:
    roots: list[int]
    splits: list[Split]
    # For each leaf, its targets with their weights.
    leaves: list[list[tuple[int, float]]]
    targets: int


def walk(forest: Forest, x: Tensor, function: str) -> list[Tensor]:
    """The score of each target for each row, and whether any leaf gave it one. If not, it is 0."""
    _validate(forest)
    splits = forest.splits
    features = max((split.feature + 1 for split in splits), default=0)
    require_at_least(x.shape[1], features, "the number of features")
    has_members = any(split.members for split in splits)
    votes = [vote for leaf in forest.leaves for vote in leaf]
    links = [(it.feature, _with_threshold(it), it.if_true, it.if_false) for it in splits]
    tables = [
        constant(np.reshape(links, (-1, 4)), "int32"),
        constant([split.threshold for split in splits], x.dtype),
        constant([0, *accumulate(len(split.members) for split in splits)], "int64"),
        constant([member for split in splits for member in split.members], x.dtype),
        constant(forest.roots, "int64"),
        constant([0, *accumulate(map(len, forest.leaves))], "int64"),
        constant([target for target, _ in votes], "int64"),
        constant([weight for _, weight in votes], x.dtype),
    ]

    shape = [x.shape[0], forest.targets]
    forms = [(x.dtype, shape), ("bool", shape)]
    return results_of(WalkForest(function, has_members), [x, *tables], forms)


def _with_threshold(split: Split) -> int:
    """The outcomes that make a split true. A kernel finds any number equal to a NaN."""
    if not math.isnan(split.threshold):
        return split.outcomes
    is_inequality = split.outcomes & BELOW and split.outcomes & ABOVE
    return split.outcomes & MISSING | (EQUAL if is_inequality else 0)


def _validate(forest: Forest) -> None:
    """Refuses an index out of range or a cycle, because the kernel trusts its tables."""
    children = {n: (split.if_true, split.if_false) for n, split in enumerate(forest.splits)}
    for child in (*forest.roots, *(child for pair in children.values() for child in pair)):
        if not -len(forest.leaves) <= child < len(forest.splits):
            raise InvalidError("a tree leads to a node that it does not have")
    for target in (target for leaf in forest.leaves for target, _ in leaf):
        if not 0 <= target < forest.targets:
            raise InvalidError(f"expected a target from 0 to {forest.targets - 1}, found {target}")
    for split in forest.splits:
        if not 0 <= split.feature < 2**31:
            raise InvalidError(f"expected the number of a feature, found {split.feature}")
    try:
        TopologicalSorter(children).prepare()
    except CycleError:
        raise InvalidError("a tree leads back to one of its own nodes") from None
