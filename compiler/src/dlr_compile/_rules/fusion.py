"""Groups of nodes that one kernel computes, and the formulas that it evaluates for them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce

from dlr_compile._ir.dataflow import Dataflow
from dlr_compile._ir.graph import Node, Value, is_a, number_of
from dlr_compile._ir.operations.arithmetic import Cast, Elementwise, Reduce
from dlr_compile._ir.operations.layout import Reshape
from dlr_compile._ir.operations.quantised import Dequantise, Quantise
from dlr_compile._ir.quantised import BYTES
from dlr_compile._kernels.epilogue import Epilogue
from dlr_compile._kernels.formula import FUNCTIONS, RESULT, Term, apply, element_of
from dlr_compile._kernels.quantisation import Quantisation
from dlr_compile._lowering.context import Context, Declined
from dlr_compile._lowering.copies import reshaped
from dlr_compile._plan.view import View, inverse

# The most nodes in a group. It bounds a kernel's size, and the recursion over its formula.
LARGEST_GROUP = 32
# The exponents that become products.
SMALL_POWERS = (1, 2, 3, 4)

EMPTY = Declined("one of its tensors is always empty")


def channels_last(rank: int) -> tuple[int, ...]:
    return (0, *range(2, rank), 1)


def unless_floats(node: Node) -> Declined | None:
    """Declines a node whose tensors are not all float32, or are always empty."""
    values = (*node.inputs, *node.outputs)
    if other := next((it.dtype for it in values if it.dtype != "float32"), None):
        return Declined(f"it computes in {other}, and the kernel in float32")
    return EMPTY if any(0 in it.shape for it in values) else None


def quantisation_of(node: Node | None, kind: type[Quantise | Dequantise]) -> Quantisation | None:
    """The scale and zero point of a node between float32 and bytes, if each is one constant."""
    if not is_a(node, kind):
        return None
    scale, zero = map(number_of, node.inputs[1:])
    ends = (node.inputs[0].dtype, node.outputs[0].dtype)
    real, quantised = ends if kind is Quantise else reversed(ends)
    if scale is None or zero is None or real != "float32" or quantised not in BYTES:
        return None
    return Quantisation(quantised, scale, int(zero))


def is_vectorised(node: Node) -> bool:
    """Whether a node is elementwise, and a formula can hold it."""
    if not is_a(node, Elementwise):
        return False
    values = (*node.inputs, *node.outputs)
    if any(it.dtype not in ("float32", "bool") or 0 in it.shape for it in values):
        return False
    function = node.operation.function
    if function == "power":
        return number_of(node.inputs[1]) in SMALL_POWERS
    return function in FUNCTIONS or (function == "cast" and node.inputs[0].dtype == "bool")


def grow_group(flow: Dataflow, seed: Node, accepts: Callable[[Node], bool]) -> list[list[Node]]:
    """The groups that start at `seed` and have one result, their last node's; smallest first.

    Users join in order of execution, and growth ends at the first that cannot. So nothing that a
    group reads from outside depends on the group.
    """
    members = [seed]
    groups = [[seed]]
    waiting = set(flow.users[seed.outputs[0]])
    while waiting and len(members) < LARGEST_GROUP and members[-1].outputs[0] not in flow.results:
        node = min(waiting, key=flow.position.__getitem__)
        if not accepts(node):
            break
        waiting.remove(node)
        members.append(node)
        if not waiting and node.outputs[0].dtype == "float32":
            groups.append(list(members))
        waiting.update(flow.users[node.outputs[0]])
    return groups


def formula_of(
    flow: Dataflow,
    nodes: Sequence[Node],
    terms: dict[Value, Term],
    operand_view: Callable[[Node, Value], View],
) -> Term:
    """The term of the last node. `terms` gains every node's; a reshape passes its operand on."""

    def term_of(node: Node, operand: Value) -> Term:
        if operand in terms:
            return terms[operand]
        if (number := number_of(operand)) is not None:
            return Term("number", number=number)
        # Exporters write a mask that hides nothing as a matrix of zeros.
        if is_a(node, Elementwise) and _is_all_zeros(operand):
            return Term("number")
        source = flow.producer.get(operand)
        if source and (quantisation := quantisation_of(source, Dequantise)):
            return quantisation.dequantised(element_of(operand_view(node, source.inputs[0])))
        return element_of(operand_view(node, operand))

    for node in nodes:
        terms[node.outputs[0]] = _translated(node, [term_of(node, it) for it in node.inputs])
    return terms[nodes[-1].outputs[0]]


def _is_all_zeros(value: Value) -> bool:
    if value.known is None or not value.is_constant or value.dtype != "float32":
        return False
    return not value.known.view("uint32").any()


def _translated(node: Node, arguments: list[Term]) -> Term:
    if is_a(node, Reduce):
        return apply(f"reduce_{node.operation.function}", *arguments)
    if not is_a(node, Elementwise) or is_a(node, Cast):
        return arguments[0]
    function = node.operation.function
    if function == "power":
        factors = [arguments[0]] * int(arguments[1].number)
        return reduce(lambda a, b: apply("multiply", a, b), factors)
    if function == "tanh" and (operand := _operand_of_softplus(arguments[0])):
        return apply("tanh_of_softplus", operand)
    if function in ("maximum", "minimum") and arguments[0].operation == "number":
        # LLVM drops the test for NaN of the second operand, if that is a number.
        arguments.reverse()
    return apply(function, *arguments)


def _operand_of_softplus(term: Term) -> Term | None:
    match term:
        case Term("add", (Term("maximum", (x, Term("number", number=0))), Term("log1p", (power,)))):
            match power:
                case Term("exp", (Term("negative", (Term("abs", (operand,)),)),)):
                    return x if x.is_same(operand) else None
    return None


@dataclass(frozen=True)
class Fused:
    """A node and the elementwise nodes of its epilogue. An image is computed channels-last."""

    context: Context
    nodes: list[Node]
    is_image: bool

    @staticmethod
    def after(context: Context, anchor: Node, is_image: bool) -> Fused:
        computed = anchor.outputs[0]

        def accepts(node: Node) -> bool:
            if node in context.claimed or not (is_a(node, Reshape) or is_vectorised(node)):
                return False
            own = node.outputs[0]
            if is_image:
                return own.shape == computed.shape
            return own.size == computed.size and own.shape[-1:] == computed.shape[-1:]

        return Fused(context, grow_group(context.flow, anchor, accepts)[-1], is_image)

    @property
    def output(self) -> Value:
        return self.nodes[-1].outputs[0]

    def epilogue(self) -> Epilogue:
        anchor, *nodes = self.nodes
        if not nodes:
            return Epilogue()
        terms = {anchor.outputs[0]: RESULT}
        return Epilogue(formula=formula_of(self.context.flow, nodes, terms, self._operand))

    def _operand(self, node: Node, operand: Value) -> View:
        view = self.context.stored(operand).broadcast(node.outputs[0].shape)
        return view.transposed(channels_last(len(view.shape))) if self.is_image else view

    def result(self, computed: View) -> list[View]:
        """The kernel's output, in the shape of the last node's."""
        shape = self.output.shape
        order = channels_last(len(shape)) if self.is_image else range(len(shape))
        stored = tuple(shape[axis] for axis in order)
        return [reshaped(self.context.plan, computed, stored).transposed(inverse(order))]
