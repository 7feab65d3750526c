"""What a rule knows about the graph, and what it answers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from dlr_compile._ir.dataflow import Dataflow
from dlr_compile._ir.graph import Node, Op, Value
from dlr_compile._plan.builder import PlanBuilder
from dlr_compile._plan.view import View


@dataclass(frozen=True)
class Context:
    flow: Dataflow
    # The plan that a choice's `build` appends its steps to. It also knows the target.
    plan: PlanBuilder
    # The nodes that earlier choices cover.
    claimed: set[Node]
    # Where a value lies. Ask only in `build`, and only for what the chosen nodes read.
    view: Callable[[Value], View]
    # Like `view`, but a float32 that is only a cast of another type may still have that type.
    stored: Callable[[Value], View]
    # The plan for a step that reads only this value: that before the loops that keep it the same.
    plan_for: Callable[[Value], PlanBuilder]


@dataclass(frozen=True)
class Choice:
    """A rule's offer to compute a group of nodes, given in order of execution.

    `build` runs when the last of them is reached, and gives that node's outputs.
    """

    nodes: list[Node]
    build: Callable[[], Sequence[View]]


@dataclass(frozen=True)
class Declined:
    """Why a rule does not take a node, in words for the model's author."""

    reason: str


# Dumps call a rule, and so its choices, by the name of its function.
Rule = Callable[[Context, Node[Op]], Choice | Declined]
