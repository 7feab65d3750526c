"""Decision trees as tables, and the kernel that walks them."""

from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from itertools import accumulate

import numpy as np

from dlr_compile._codegen.elements import Elements, Indices
from dlr_compile._codegen.function import Function
from dlr_compile._codegen.scalar import Scalar
from dlr_compile._ir.compute import script
from dlr_compile._ir.functions import FUNCTIONS
from dlr_compile._ir.graph import InvalidError
from dlr_compile._ir.requirements import require_at_least
from dlr_compile._ir.tensor import Tensor, constant

# How a feature compares with a threshold. A split holds the outcomes that make it true.
BELOW = 1
EQUAL = 2
ABOVE = 4
MISSING = 8

# In cheap operations, for one tree.
_COST = 64


@dataclass(frozen=True)
class Split:
    """A child is the number of a split, or the complement (`~`) of that of a leaf."""

    feature: int
    threshold: float
    outcomes: int
    if_true: int
    if_false: int
    # The values that also make it true.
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
    links = [(it.feature, it.outcomes, it.if_true, it.if_false) for it in splits]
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

    def body(code: Function, row: Indices, x: Elements, *arrays: Elements) -> None:
        links, thresholds, member_starts, members, roots = arrays[:5]
        vote_starts, targets, weights, scores, reached = arrays[5:]

        def child(split: Scalar) -> Scalar:
            value = x[(*row, links[split, 0].cast("int64"))]
            outcome = (value < thresholds[split]).choose(
                BELOW, (value > thresholds[split]).choose(ABOVE, EQUAL)
            )
            outcome = value.is_nan().choose(MISSING, outcome).cast("int32")
            is_true = code.variable((links[split, 1] & outcome).cast("bool"))
            if has_members:
                with code.loop(member_starts[split], member_starts[split + 1]) as member:
                    is_true.set(is_true.get() | members[member].equals(value))
            return is_true.get().choose(links[split, 2], links[split, 3]).cast("int64")

        with code.loop(0, forest.targets) as target:
            scores[(*row, target)] = 0
            reached[(*row, target)] = False
        with code.loop(0, len(forest.roots)) as tree:
            place = code.variable(roots[tree])
            with code.while_true(lambda: place.get() >= 0):
                place.set(child(place.get()))
            leaf = ~place.get()
            with code.loop(vote_starts[leaf], vote_starts[leaf + 1]) as vote:
                at = (*row, targets[vote])
                combined = FUNCTIONS[function].in_kernel(scores[at], weights[vote])
                scores[at] = reached[at].choose(combined, weights[vote])
                reached[at] = True

    shape = [x.shape[0], forest.targets]
    outputs = [(shape, x.dtype), (shape, "bool")]
    return script("forest", shape[:1], [x, *tables], outputs, body, _COST * len(forest.roots))


def _validate(forest: Forest) -> None:
    """The kernel trusts its tables to hold no stray number and no circle."""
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
