"""From a group of calls to the formula, or the epilogue, that a kernel evaluates."""

from collections.abc import Callable
from dataclasses import dataclass
from math import prod

from dlr_compile._schedules.formula import RESULT, Term, element_of
from dlr_compile._schedules.graph.context import Context
from dlr_compile._schedules.graph.dataflow import operator_name, scalar_value, static_shape
from dlr_compile._schedules.graph.fusion import grow_group
from dlr_compile._schedules.graph.translation import RESHAPES, is_elementwise, translate
from dlr_compile._schedules.kernels.epilogue import Epilogue
from dlr_compile._schedules.kernels.rows import reshaped
from dlr_compile._schedules.view import TO_CHANNELS_FIRST, TO_CHANNELS_LAST, View
from dlr_compile._tvm import relay


def formula_of(
    calls: list[relay.Call],
    terms: dict[relay.Expr, Term],
    operand_view: Callable[[relay.Call, relay.Expr], View],
) -> Term:
    """The term of the last call. `terms` gains every call's; a reshape passes its operand on."""
    for call in calls:
        arguments = []
        for operand in call.args:
            if operand in terms:
                arguments.append(terms[operand])
            elif (number := scalar_value(operand)) is not None and len(call.args) > 1:
                arguments.append(Term("number", number=number))
            else:
                arguments.append(element_of(operand_view(call, operand)))
        is_reshape = operator_name(call) in RESHAPES
        terms[call] = arguments[0] if is_reshape else translate(call, arguments)
    return terms[calls[-1]]


@dataclass(frozen=True)
class FusedCalls:
    """A heavy call and the elementwise calls after it. An image is computed channels-last."""

    context: Context
    nodes: list[relay.Expr]
    is_image: bool

    @staticmethod
    def after(context: Context, anchor: relay.Call, is_image: bool) -> "FusedCalls":
        shape = static_shape(anchor)

        def accepts(node: relay.Expr) -> bool:
            if node in context.claimed:
                return False
            if operator_name(node) in RESHAPES:
                return not is_image and static_shape(node)[-1:] == shape[-1:]
            if not is_elementwise(node):
                return False
            own = static_shape(node)
            return own == shape if is_image else (prod(own), own[-1]) == (prod(shape), shape[-1])

        return FusedCalls(context, grow_group(context.flow, anchor, accepts)[-1], is_image)

    def epilogue(self) -> Epilogue:
        anchor, *calls = self.nodes
        if not calls:
            return Epilogue()
        return Epilogue(formula_of(calls, {anchor: RESULT}, self._as_matrix))

    def _as_matrix(self, call: relay.Call, operand: relay.Expr) -> View:
        view = self.context.view(operand).broadcast(static_shape(call))
        if self.is_image:
            view = view.transposed(TO_CHANNELS_LAST)
        return reshaped(view, (prod(view.shape[:-1]), view.shape[-1]))

    def result(self, computed: View) -> View:
        """The kernel's output in the shape that Relay expects."""
        shape = static_shape(self.nodes[-1])
        if not self.is_image:
            return reshaped(computed, shape)
        stored = tuple(shape[axis] for axis in TO_CHANNELS_LAST)
        return reshaped(computed, stored).transposed(TO_CHANNELS_FIRST)
