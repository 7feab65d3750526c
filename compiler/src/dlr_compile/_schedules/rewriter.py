"""One pass over a Relay module that applies the rules and leaves the rest to TVM."""

from collections.abc import Callable

from dlr_compile._schedules.graph.context import Context, Replacement
from dlr_compile._schedules.graph.dataflow import Dataflow, operator_name, static_shape
from dlr_compile._schedules.graph.normalise import normalise
from dlr_compile._schedules.graph.translation import RESHAPES
from dlr_compile._schedules.kernels.rows import as_expression
from dlr_compile._schedules.rules import (
    convolutions,
    detection,
    elementwise,
    images,
    layout,
    products,
)
from dlr_compile._schedules.view import View
from dlr_compile._tvm import relay, tvm

Rule = Callable[[Context, relay.Call], Replacement | None]

# For calls whose result is a static float tensor. Any other such call goes to `elementwise.rows`.
TENSOR_RULES: dict[str, Rule] = {
    "nn.conv2d": convolutions.conv2d,
    "nn.dense": products.product,
    "nn.matmul": products.product,
    "nn.batch_matmul": products.product,
    "nn.max_pool2d": images.max_pool,
    "image.resize2d": images.resize2d,
    "nn.avg_pool2d": layout.channels_last,
    "nn.global_avg_pool2d": layout.channels_last,
    "nn.global_max_pool2d": layout.channels_last,
    "nn.adaptive_avg_pool2d": layout.channels_last,
    "cast": layout.widen,
    "concatenate": layout.concatenate,
    "strided_slice": layout.strided_slice,
    "transpose": layout.transpose,
    **dict.fromkeys(("max", "mean", "sum"), elementwise.reduction),
    **dict.fromkeys(RESHAPES, layout.reshape),
}
TUPLE_RULES: dict[str, Rule] = {
    "vision.all_class_non_max_suppression": detection.all_class_suppression,
}


def rewrite_module(module: tvm.IRModule) -> tvm.IRModule:
    module = normalise(module)
    for name, function in list(module.functions.items()):
        if isinstance(function, relay.Function) and (flow := Dataflow(function)).is_complete:
            module[name] = _Rewriter(flow).run(function)
    return relay.transform.InferType()(module)


class _Rewriter(relay.ExprMutator):  # type: ignore[misc]
    def __init__(self, flow: Dataflow) -> None:
        super().__init__()
        self._context = Context(flow, set(), self._view, self.visit)
        self._views: dict[relay.Expr, View] = {}

    def run(self, function: relay.Function) -> relay.Function:
        pending: dict[relay.Expr, Replacement] = {}
        claimed = self._context.claimed
        for node in self._context.flow.nodes:
            if node not in claimed:
                replacement = self._match(node)
                if replacement:
                    claimed.update(replacement.nodes)
                    pending[replacement.nodes[-1]] = replacement
                elif operator_name(node):
                    # Operands first, so that a deep network does not exhaust Python's stack.
                    self.visit(node)
            if node in pending:
                self._replace(node, pending.pop(node))
        return self.visit(function)

    def _match(self, node: relay.Expr) -> Replacement | None:
        name = operator_name(node)
        if name in TUPLE_RULES:
            return TUPLE_RULES[name](self._context, node)
        if name and static_shape(node):
            return TENSOR_RULES.get(name, elementwise.rows)(self._context, node)
        return None

    def _replace(self, node: relay.Expr, replacement: Replacement) -> None:
        result = replacement.build()
        if isinstance(result, View):
            self._views[node] = result
        else:
            self.memo_map[node] = self.visit(node) if result is None else result

    def _view(self, node: relay.Expr) -> View:
        return self._views.get(node) or View.whole(self.visit(node), static_shape(node))

    def visit_call(self, call: relay.Call) -> relay.Expr:
        if call in self._views:
            return as_expression(self._views[call])
        return super().visit_call(call)
