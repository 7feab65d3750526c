"""Plans a block in one pass, which applies the rules and gives every other node a plain loop."""

from collections import ChainMap, defaultdict
from collections.abc import Mapping, MutableMapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from dlr_compile._codegen.entry import Tasks
from dlr_compile._codegen.target import Target
from dlr_compile._formats.mapped import evict
from dlr_compile._ir.dataflow import Dataflow
from dlr_compile._ir.graph import Block, Node, Operation, Value
from dlr_compile._ir.operations.arithmetic import Cast
from dlr_compile._ir.operations.control import (
    DefineSizes,
    If,
    Loop,
    MeasureSizes,
    Require,
    RequireRange,
)
from dlr_compile._ir.operations.layout import (
    Broadcast,
    Concatenate,
    Relabel,
    Reshape,
    Slice,
    Transpose,
)
from dlr_compile._lowering.context import Choice, Context, Rule
from dlr_compile._lowering.copies import as_buffer, concatenated, converted, copied, reshaped
from dlr_compile._lowering.decisions import PLAIN_LOOP, Decision
from dlr_compile._lowering.generic import is_cheap, is_widening, plan_plain_loop, reads_once
from dlr_compile._lowering.range_check import range_check
from dlr_compile._lowering.sizing import with_sizing
from dlr_compile._plan import steps
from dlr_compile._plan.buffer import Buffer
from dlr_compile._plan.builder import PlanBuilder
from dlr_compile._plan.kernel import Kernel
from dlr_compile._plan.steps import Routine
from dlr_compile._plan.view import View
from dlr_compile._sizes.polynomial import Shape

# The most nodes in one plain loop. It bounds the kernel's size, and the recursion that writes it.
MOST_INLINED = 24

# For each kind of node, the rules to try in turn.
Rules = Mapping[type[Operation], Sequence[Rule[Any]]]


def lower(
    main: Block, rules: Rules, target: Target, constants: dict[str, Buffer]
) -> tuple[Routine, Mapping[Value, View], list[Decision]]:
    """The plan, the view of each value that lies in memory, and the decisions that led to them.

    `constants` is as for `PlanBuilder`.
    """
    decisions: list[Decision] = []
    lowering = _Lowering(main, rules, PlanBuilder(target, constants), {}, decisions)
    routine = lowering.run(is_main=True)
    planned = set(routine.all_steps())
    kept = (replace(it, calls=[call for call in it.calls if call in planned]) for it in decisions)
    return routine, lowering.views, [decision for decision in kept if decision.calls]


class _Lowering:
    def __init__(
        self,
        block: Block,
        rules: Rules,
        plan: PlanBuilder,
        outer: MutableMapping[Value, View],
        decisions: list[Decision],
        around_loop: "_Lowering | None" = None,
    ) -> None:
        self._around_loop = around_loop
        self._block = block
        self._rules = rules
        self._decisions = decisions
        # For each node, the reason of each rule that declined it.
        self._declined: dict[Node, dict[str, str]] = defaultdict(dict)
        self._flow = Dataflow(block)
        self._plan = plan
        self._context = Context(self._flow, plan, set(), self._view, self._stored, self._plan_for)
        self.views = ChainMap({}, outer)
        self._widened: dict[Value, View] = {}
        # The values that their one user will compute for itself, and how many nodes that takes.
        self._deferred: dict[Value, Node] = {}
        self._depths: dict[Value, int] = {}

    def run(self, is_main: bool = False) -> Routine:
        parameters = [Buffer(value.dtype, value.shape) for value in self._block.parameters]
        self._bind(self._block.parameters, parameters)
        # For the last node of each choice: its first node, the rule's name and the choice.
        pending: dict[Node, tuple[Node, str, Choice]] = {}
        for node in self._flow.nodes:
            if node not in self._context.claimed:
                if chosen := self._choose(node):
                    self._context.claimed.update(chosen[1].nodes)
                    pending[chosen[1].nodes[-1]] = (node, *chosen)
                else:
                    with self._plan.on_behalf_of(node.origin):
                        self._lower(node)
            if node in pending:
                first, rule, choice = pending.pop(node)
                self._build(rule, choice, choice.nodes[0].origin, self._declined[first])
        results = self._results(parameters, is_main)
        return Routine(parameters, with_sizing(self._plan.steps_for(results)), results)

    def _choose(self, node: Node) -> tuple[str, Choice] | None:
        """The name and the choice of the first rule that takes the node."""
        for rule in self._rules.get(type(node.operation), ()):
            answer = rule(self._context, node)
            if isinstance(answer, Choice):
                return rule.__name__, answer
            self._declined[node][rule.__name__] = answer.reason
        return None

    def _build(self, rule: str, choice: Choice, origin: str, declined: Mapping[str, str]) -> None:
        with self._plan.on_behalf_of(origin) as calls:
            self.views.update(zip(choice.nodes[-1].outputs, choice.build(), strict=True))
        self._decisions.append(Decision(rule, choice.nodes, declined, calls))
        # The rule has read these weights, and most likely packed a copy of them.
        for value in (it for node in choice.nodes for it in node.inputs):
            evict(value.known)

    def _results(self, parameters: Sequence[Buffer], is_main: bool) -> list[Buffer]:
        plan = self._plan
        results: list[Buffer] = []
        taken = set(parameters)
        for value in self._block.results:
            producer = self._flow.producer.get(value)
            with plan.on_behalf_of(producer.origin if producer else ""):
                view = self._view(value)
                # Runtimes differ on an output that is an input, a weight or another output.
                is_shared = is_main and (view.base.array is not None or view.base in taken)
                taken.add(view.base)
                results.append(as_buffer(plan, copied(plan, view) if is_shared else view))
        return results

    def _bind(self, values: Sequence[Value], buffers: Sequence[Buffer]) -> None:
        self.views.update(zip(values, map(View.whole, buffers), strict=True))

    def _plan_for(self, value: Value) -> PlanBuilder:
        is_own = value in self._flow.producer or value in self._block.parameters
        if self._around_loop is None or is_own or value.known is not None:
            return self._plan
        return self._around_loop._plan_for(value)

    def _view(self, value: Value) -> View:
        stored = self._stored(value)
        if stored.dtype != value.dtype and value not in self._widened:
            self._widened[value] = converted(self._plan, stored, value.dtype)
        return self._widened.get(value, stored)

    def _stored(self, value: Value) -> View:
        if value not in self.views:
            if value in self._deferred:
                self._generic(self._deferred.pop(value))
            else:
                assert value.known is not None
                self.views[value] = (
                    View.of_array(value.known)
                    if value.is_constant
                    else _of_sizes(self._plan, value)
                )
        return self.views[value]

    def _generic(self, node: Node) -> None:
        build = partial(plan_plain_loop, self._context, self._deferred, node)
        choice = Choice([*self._inlined_in(node), node], build)
        self._build(PLAIN_LOOP, choice, node.origin, self._declined[node])

    def _inlined_in(self, node: Node) -> list[Node]:
        """The deferred nodes that the plain loop of `node` computes on the spot."""
        inlined = []
        for value in dict.fromkeys(node.inputs):
            if producer := self._deferred.get(value):
                inlined += [*self._inlined_in(producer), producer]
        return inlined

    def _lower(self, node: Node) -> None:
        plan = self._plan
        shape = node.outputs[0].shape if node.outputs else ()
        match node.operation:
            case Relabel():
                view = self._stored(node.inputs[0])
                self._set(node, view.reshaped(shape) or replace(view, shape=shape))
            case Reshape():
                self._set(node, reshaped(plan, self._stored(node.inputs[0]), shape))
            case Transpose(order):
                self._set(node, self._stored(node.inputs[0]).transposed(order))
            case Slice(axis, start, step):
                self._set(node, self._stored(node.inputs[0]).sliced(axis, start, shape[axis], step))
            case Broadcast():
                self._set(node, self._stored(node.inputs[0]).broadcast(shape))
            case Concatenate(axis):
                self._set(node, concatenated(plan, [*map(self._view, node.inputs)], axis, shape))
            case Require() as requirement:
                plan.append(steps.Require([], [], requirement, node.origin))
            case RequireRange() as guard:
                range_check(plan, self._view(node.inputs[0]), guard)
            case DefineSizes(source):
                vector = self._view(node.inputs[0])
                plan.append(steps.Define([as_buffer(plan, vector)], [], source))
            case MeasureSizes(source, places):
                vector = _measured(plan, [*map(self._view, node.inputs)], places)
                plan.append(steps.Define([vector.base], [], source))
            case If(then, otherwise):
                self._control(steps.Branch, node, 1, then, otherwise)
            case Loop(body):
                self._control(steps.Repeat, node, len(node.outputs), body)
            case Cast() if is_widening(node) and node.inputs[0] not in self._deferred:
                self._set(node, self._view(node.inputs[0]))
            case _ if self._can_defer(node):
                self._deferred[node.outputs[0]] = node
            case _:
                self._generic(node)

    def _set(self, node: Node, view: View) -> None:
        self.views[node.outputs[0]] = view

    def _can_defer(self, node: Node) -> bool:
        result = node.outputs[0]
        user = self._flow.only_user(result)
        if not is_cheap(node) or user is None or not reads_once(user, result):
            return False
        inlined = (self._depths[value] for value in set(node.inputs) if value in self._deferred)
        self._depths[result] = 1 + sum(inlined)
        return self._depths[result] <= MOST_INLINED

    def _control(
        self, kind: type[steps.Control], node: Node, operands: int, *blocks: Block
    ) -> None:
        views = [self._view(value) for value in node.inputs]
        inputs = [as_buffer(self._plan, view) for view in views[:operands]]
        around = self if kind is steps.Repeat else None
        routines = [
            _Lowering(
                block,
                self._rules,
                self._plan.for_inner_routine(),
                self.views,
                self._decisions,
                around,
            ).run()
            for block in blocks
        ]
        outputs = [Buffer(value.dtype, value.shape) for value in node.outputs]
        self._plan.append(kind(inputs, outputs, routines))
        self._bind(node.outputs, outputs)


def _of_sizes(plan: PlanBuilder, value: Value) -> View:
    """Plans the tensor of a value whose elements are sizes, such as the result of `Shape`."""
    emit = partial(_emit_sizes, tuple(np.asarray(value.known).flat))
    return plan.call("shape", emit, [], value.shape, value.dtype, is_auto_vectorised=True)


def _emit_sizes(sizes: Shape, kernel: Kernel) -> Tasks:
    for position, size in enumerate(sizes):
        (kernel.output + position).set(size)
    return Tasks(1, 0)


def _measured(
    plan: PlanBuilder, views: Sequence[View], open_axes: Sequence[tuple[int, int]]
) -> View:
    """Plans the vector of the views' open dimensions, each given as a view's number and an axis."""
    emit = partial(_emit_measuring, views, open_axes)
    return plan.call("measure", emit, views, (len(open_axes),), "int64", is_auto_vectorised=True)


def _emit_measuring(
    views: Sequence[View], open_axes: Sequence[tuple[int, int]], kernel: Kernel
) -> Tasks:
    """Also checks the fixed dimensions, for a runtime that has not read the metadata."""
    places = {place: index for index, place in enumerate(open_axes)}
    for number, view in enumerate(views):
        shape = kernel.read_shape(view.base)
        for axis, size in enumerate(view.shape):
            found = (shape + axis).get()
            if (number, axis) in places:
                (kernel.output + places[number, axis]).set(found)
            elif isinstance(size, int):
                problem = f"expected axis {axis} of input {number} to be {size}, found {{}}"
                kernel.check(found.equals(size), problem, found)
    return Tasks(1, 0)
