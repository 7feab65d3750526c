"""Elementwise calls and row reductions that no heavy kernel absorbed."""

from math import prod

from dlr_compile._schedules.formula import REDUCTIONS, TRANSCENDENTAL
from dlr_compile._schedules.graph.context import Context, Replacement
from dlr_compile._schedules.graph.dataflow import operator_name, static_shape
from dlr_compile._schedules.graph.formulas import formula_of
from dlr_compile._schedules.graph.fusion import grow_group
from dlr_compile._schedules.graph.translation import is_elementwise, is_row_reduction
from dlr_compile._schedules.kernels.rows import evaluate_rows
from dlr_compile._schedules.rules.layout import reduce_as_stored, transpose_order
from dlr_compile._schedules.view import View, inverse
from dlr_compile._tvm import relay


def reduction(context: Context, call: relay.Call) -> Replacement | None:
    return rows(context, call) or reduce_as_stored(context, call)


def rows(context: Context, call: relay.Call) -> Replacement | None:
    if not is_elementwise(call) and not is_row_reduction(call):
        return None
    shape = static_shape(call.args[0] if is_row_reduction(call) else call)

    def accepts(node: relay.Expr) -> bool:
        if node in context.claimed:
            return False
        if is_row_reduction(node):
            return static_shape(node.args[0]) == shape
        return is_elementwise(node) and static_shape(node) in (shape, (*shape[:-1], 1))

    groups = [g for g in grow_group(context.flow, call, accepts) if static_shape(g[-1]) == shape]
    if not groups:
        return None
    calls = groups[-1]

    def build() -> View | None:
        formula = formula_of(calls, {}, lambda _, operand: context.view(operand).broadcast(shape))
        if formula.uses(REDUCTIONS):
            return evaluate_rows(formula, shape)
        operands = [a for c in calls for a in c.args if a not in calls and static_shape(a)]
        views = [context.view(operand) for operand in operands]
        if not formula.views():
            return None
        if not formula.uses(TRANSCENDENTAL) and all(view.is_plain for view in views):
            # TVM vectorises this as well, and can fuse it with its own operators.
            return None
        # Store the result as its reader wants it, or else as the largest operand is stored.
        reader = context.flow.only_user(calls[-1])
        if reader is not None and operator_name(reader) == "transpose":
            order = tuple(transpose_order(reader))
        else:
            order = max(views, key=lambda view: prod(view.shape)).broadcast(shape).memory_order()
        formula = formula.with_views(lambda view: view.transposed(order))
        stored = evaluate_rows(formula, tuple(shape[axis] for axis in order))
        return stored.transposed(inverse(order))

    return Replacement(calls, build)
