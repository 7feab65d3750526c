"""What a rule knows about the graph, and how it hands back a replacement."""

from collections.abc import Callable
from dataclasses import dataclass

from dlr_compile._schedules.graph.dataflow import Dataflow
from dlr_compile._schedules.view import View
from dlr_compile._tvm import relay


@dataclass(frozen=True)
class Context:
    flow: Dataflow
    # The nodes that earlier replacements cover.
    claimed: set[relay.Expr]
    # The rewritten value of a static float tensor that precedes the node in hand.
    view: Callable[[relay.Expr], View]
    # The rewritten value of any such node, as Relay's type describes it.
    expression: Callable[[relay.Expr], relay.Expr]


@dataclass(frozen=True)
class Replacement:
    """`build` runs when the last of `nodes` is reached, so all that they read is rewritten."""

    nodes: list[relay.Expr]
    # A view, an expression for TVM to schedule, or None to keep the nodes after all.
    build: Callable[[], View | relay.Expr | None]
