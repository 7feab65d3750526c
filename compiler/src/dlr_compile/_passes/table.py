"""The passes, in the order that they run.

Constants are folded, and values that a loop leaves unchanged are moved out of it, while the graph
is built: the converters of later nodes need those results.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from dlr_compile._ir.graph import Block, Value
from dlr_compile._passes.integers import in_integers
from dlr_compile._passes.layout import with_plain_layout
from dlr_compile._passes.pruning import without_unused_nodes

# Gives a graph with some layers in a narrower type.
Narrower = Callable[[Block], Block]


@dataclass(frozen=True)
class Stages:
    """A graph as it was converted, and after each pass."""

    graphs: Mapping[str, Block]
    # What stands in the last graph for values of the first that a pass has replaced.
    substitutes: Mapping[Value, Value]

    @property
    def last(self) -> Block:
        return list(self.graphs.values())[-1]


def run_passes(converted: Block, narrow: Narrower = lambda block: block) -> Stages:
    moved: dict[Value, Value] = {}
    substitutes: dict[Value, Value] = {}
    passes: dict[str, Callable[[Block], Block]] = {
        "precision": narrow,
        "layout": lambda block: with_plain_layout(block, moved),
        "integers": lambda block: in_integers(block, substitutes),
        "pruned": without_unused_nodes,
    }
    graphs = {"converted": converted}
    graph = converted
    for name, apply in passes.items():
        graph = graphs[name] = apply(graph)
    through_both = {old: substitutes.get(new, new) for old, new in moved.items()}
    return Stages(graphs, substitutes | through_both)
