"""A kernel for any node, from its definition. Cheap nodes before it are computed on the spot."""

from collections.abc import Mapping

from dlr_compile._codegen.elements import Elements
from dlr_compile._codegen.scalar import Index, Scalar
from dlr_compile._ir.compute import CHEAP, Formula, Script
from dlr_compile._ir.functions import FUNCTIONS
from dlr_compile._ir.graph import Node, Value
from dlr_compile._lowering.context import Context
from dlr_compile._lowering.copies import as_buffer, copied
from dlr_compile._lowering.kernel import Kernel, Nest
from dlr_compile._lowering.view import View, inverse
from dlr_compile._sizes.functions import equal, estimate
from dlr_compile._sizes.polynomial import product


def is_cheap(node: Node) -> bool:
    definition = node.attributes.get("definition")
    return node.kind == "elementwise" or (
        isinstance(definition, Formula) and definition.cost == CHEAP
    )


def is_widening(node: Node) -> bool:
    """A cast that kernels make as they load."""
    is_cast = node.kind == "elementwise" and node.attributes["function"] == "cast"
    return is_cast and node.outputs[0].dtype == "float32"


def reads_once(node: Node, value: Value) -> bool:
    if node.kind == "elementwise":
        return value.shape == node.outputs[0].shape
    definition = node.attributes.get("definition")
    return isinstance(definition, Formula) and definition.reads_once


class GenericKernel:
    def __init__(self, context: Context, deferred: Mapping[Value, Node]) -> None:
        """`deferred` has the producers of the values that lie in no buffer."""
        self._view = context.view
        self._stored = context.stored
        self._deferred = deferred
        self._kernel = Kernel()
        self._inlined = 0

    def build(self, node: Node) -> list[View]:
        self._kernel.origin = node.origin
        definition = node.attributes.get("definition")
        return (
            self._script(node, definition)
            if isinstance(definition, Script)
            else self._formula(node)
        )

    def _formula(self, node: Node) -> list[View]:
        kernel = self._kernel
        (result,) = node.outputs
        order = self._storage_order(node)
        stored = tuple(result.shape[axis] for axis in order)
        target = Elements.at(kernel.write(stored, result.dtype), stored)
        cost = CHEAP if node.kind == "elementwise" else node.attributes["definition"].cost
        nest = Nest(stored, cost)
        with nest.indexes(kernel) as index:
            target[index] = self._element(node, tuple(index[axis] for axis in inverse(order)))
        name = node.attributes["function"] if node.kind == "elementwise" else node.kind
        (view,) = kernel.finish(name, nest.tasks, nest.work * (1 + self._inlined // 2))
        return [view.transposed(inverse(order))]

    def _script(self, node: Node, script: Script) -> list[View]:
        kernel = self._kernel
        updated = None
        if script.updates:
            original = self._view(node.inputs[-1])
            updated = as_buffer(original if script.in_place else copied(original))
        inputs = [self._elements(value) for value in node.inputs[: -1 if script.updates else None]]
        outputs = [Elements.at(kernel.write(it.shape, it.dtype), it.shape) for it in node.outputs]
        nest = Nest(script.grid, script.cost)
        with nest.indexes(kernel) as index:
            script.body(kernel, index, *inputs, *outputs)
        return kernel.finish(node.kind, nest.tasks, nest.work, updated)

    def _storage_order(self, node: Node) -> tuple[int, ...]:
        """That of the largest input of the same rank, so that an image stays channels-last."""
        rank = node.outputs[0].rank
        alike = [value for value in self._stored_inputs(node) if value.rank == rank]
        if node.kind == "matmul" or not alike:
            return tuple(range(rank))
        return self._stored(max(alike, key=lambda it: estimate(product(it.shape)))).memory_order()

    def _stored_inputs(self, node: Node) -> list[Value]:
        found = []
        for value in dict.fromkeys(node.inputs):
            if value in self._deferred:
                found += self._stored_inputs(self._deferred[value])
            elif value.known is None:
                found.append(value)
        return found

    def _elements(self, value: Value) -> Elements:
        kernel = self._kernel
        if value in self._deferred:
            self._inlined += 1
            return Elements(
                value.dtype, value.shape, lambda at: self._element(self._deferred[value], at)
            )
        if value.known is not None and value.size == 1:
            number = value.known.item()
            return Elements(value.dtype, value.shape, lambda _: kernel.scalar(number, value.dtype))
        stored = kernel.elements(self._stored(value))
        if stored.dtype == value.dtype:
            return stored
        return Elements(value.dtype, value.shape, lambda at: stored[at].cast(value.dtype))

    def _element(self, node: Node, at: tuple[Index, ...]) -> Scalar:
        kernel = self._kernel
        (result,) = node.outputs
        index = tuple(kernel.scalar(position) for position in at)
        reader = kernel.origin
        kernel.origin = node.origin
        if node.kind == "elementwise":
            read = {it: self._broadcast(it, result, index) for it in dict.fromkeys(node.inputs)}
            operands = [read[value] for value in node.inputs]
            function = node.attributes["function"]
            is_cast = function == "cast"
            element = operands[0] if is_cast else FUNCTIONS[function].in_kernel(*operands)
        else:
            body = node.attributes["definition"].body
            element = body(kernel, index, *map(self._elements, node.inputs))
        kernel.origin = reader
        return kernel.scalar(element, result.dtype)

    def _broadcast(self, value: Value, result: Value, index: tuple[Scalar, ...]) -> Scalar:
        added = result.rank - value.rank
        axes = zip(value.shape, result.shape[added:], index[added:], strict=True)
        return self._elements(value)[[i if n == m else i * (1 - equal(n, 1)) for n, m, i in axes]]
