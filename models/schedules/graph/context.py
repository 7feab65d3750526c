"""What a rule knows about the graph, and how it hands back a replacement."""

from collections.abc import Callable
from dataclasses import dataclass

from tvm import relay

from models.schedules.graph.dataflow import Dataflow
from models.schedules.view import View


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
