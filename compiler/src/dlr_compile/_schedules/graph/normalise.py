"""Spell biases and batch normalisation as plain arithmetic on constants.

TVM can do the same, but it compiles a kernel for each constant that it folds.
"""

import numpy as np

from dlr_compile._schedules.graph.dataflow import Dataflow, operator_name, static_shape
from dlr_compile._schedules.view import Floats
from dlr_compile._tvm import relay, tvm


def normalise(module: tvm.IRModule) -> tvm.IRModule:
    module = relay.transform.InferType()(module)
    module = relay.transform.InferType()(relay.transform.FoldExplicitPadding()(module))
    for name, function in list(module.functions.items()):
        if isinstance(function, relay.Function):
            module[name] = _Normaliser().run(function)
    return relay.transform.InferType()(module)


def _along(axis: int, data: relay.Expr, values: Floats) -> relay.Expr:
    rank = len(static_shape(data))
    return relay.const(values.reshape(-1, *[1] * (rank - 1 - axis % rank)))


def _has_constant_parameters(call: relay.Call) -> bool:
    data, *parameters = call.args
    return bool(static_shape(data)) and all(isinstance(p, relay.Constant) for p in parameters)


class _Normaliser(relay.ExprMutator):  # type: ignore[misc]
    def run(self, function: relay.Function) -> relay.Function:
        # Operands first, so that a deep network does not exhaust Python's stack.
        for node in Dataflow(function).nodes:
            self.visit(node)
        return self.visit(function)

    def visit_call(self, call: relay.Call) -> relay.Expr:
        if operator_name(call) == "nn.bias_add" and _has_constant_parameters(call):
            data, bias = call.args
            return self.visit(data) + _along(call.attrs.axis, data, bias.data.numpy())
        return super().visit_call(call)

    def visit_tuple_getitem(self, item: relay.TupleGetItem) -> relay.Expr:
        call = item.tuple_value
        is_norm = operator_name(call) == "nn.batch_norm" and item.index == 0
        if not is_norm or not _has_constant_parameters(call):
            return super().visit_tuple_getitem(item)
        data = call.args[0]
        axis = call.attrs.axis
        gamma, beta, mean, variance = (argument.data.numpy() for argument in call.args[1:])
        scale = (gamma if call.attrs.scale else 1) / np.sqrt(variance + call.attrs.epsilon)
        shift = (beta if call.attrs.center else 0) - mean * scale
        return self.visit(data) * _along(axis, data, scale) + _along(axis, data, shift)
