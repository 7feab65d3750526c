"""Values, nodes and blocks. The functions that build a graph append to the current block."""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeGuard, TypeVar, cast

from numpy.typing import NDArray

from dlr_compile._ir.signature import PartialShape, Signature
from dlr_compile._sizes.polynomial import Shape, Size, product

T = TypeVar("T")

# The upper bound on the length of any axis. A size read from data is clamped to it, so that sums of
# sizes cannot overflow.
LARGEST_SIZE = 2**40


class UnsupportedError(Exception):
    """The model is valid, but cannot be compiled. The message may end with a way out."""


class InvalidError(Exception):
    """No input could make the model work."""


@dataclass(eq=False, repr=False)
class Value:
    dtype: str
    shape: Shape
    # The elements, if they are known while compiling. An array of objects holds symbolic sizes.
    known: NDArray[Any] | None = None

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Size:
        return product(self.shape)

    @property
    def is_constant(self) -> bool:
        return self.known is not None and self.known.dtype != object

    def __repr__(self) -> str:
        return f"{self.dtype}{list(self.shape)}"


def number_of(value: Value) -> float | None:
    """The element of a constant that has only one."""
    if value.known is not None and value.is_constant and value.size == 1:
        return float(value.known.item())
    return None


@dataclass(frozen=True)
class Operation:
    """What a node computes. Each kind is a subclass in `operations`."""

    signature: ClassVar[Signature]

    @property
    def name(self) -> str:
        """The class's name in snake case, which dumps and the names of plain loops use."""
        return re.sub("(?<=.)(?=[A-Z])", "_", type(self).__name__).lower()

    @property
    def blocks(self) -> tuple[Block, ...]:
        """The branches or the loop body that it runs."""
        return ()

    def with_blocks(self, *blocks: Block) -> Operation:
        return self

    def result_shape(self, *shapes: Shape) -> PartialShape | None:
        """The first result's shape as far as the operands' shapes decide it, for the verifier."""
        return None


@dataclass(frozen=True)
class ShapePreserving(Operation):
    """The base of the operations whose result has the shape of their first operand."""

    def result_shape(self, *shapes: Shape) -> PartialShape:
        return shapes[0]


@dataclass(frozen=True)
class Update(Operation):
    """The base of the operations whose result is their last operand, with some elements changed."""

    def result_shape(self, *shapes: Shape) -> PartialShape:
        return shapes[-1]


# The type of a node's operation. Python before 3.13 has no defaults for type variables.
if TYPE_CHECKING:
    import typing_extensions

    Op = typing_extensions.TypeVar("Op", bound=Operation, covariant=True, default=Operation)
else:
    Op = TypeVar("Op")


@dataclass(frozen=True, eq=False)
class Node(Generic[Op]):
    operation: Op
    inputs: list[Value]
    outputs: list[Value]
    # The ONNX node that it comes from, as a message calls it: `node "conv1" (Conv)`.
    origin: str


def is_a(node: Node | None, kind: type[Op]) -> TypeGuard[Node[Op]]:
    """Whether there is a node, and its operation is of that kind."""
    return node is not None and isinstance(node.operation, kind)


@dataclass(eq=False)
class Block:
    """A list of nodes in order of execution. They may read the values of enclosing blocks."""

    parameters: list[Value] = field(default_factory=list)
    nodes: list[Node] = field(default_factory=list)
    results: list[Value] = field(default_factory=list)
    # What `once_in_block` has built in it, by the function and its arguments.
    shared: dict[Hashable, Any] = field(default_factory=dict)

    def captured(self) -> list[Value]:
        """The values of enclosing blocks that it reads, except those known while compiling."""
        own = {*self.parameters, *(value for node in self.nodes for value in node.outputs)}
        read = [*(value for node in self.nodes for value in node.inputs), *self.results]
        return [value for value in dict.fromkeys(read) if value not in own and value.known is None]


_BLOCK: ContextVar[Block] = ContextVar("block")
_ORIGIN: ContextVar[str] = ContextVar("origin", default="")


def current_block() -> Block:
    return _BLOCK.get()


def once_in_block(build: Callable[..., T], *arguments: Hashable) -> T:
    """The result of `build`, which adds its nodes to the current block only for new arguments."""
    shared = current_block().shared
    if (build, arguments) not in shared:
        shared[build, arguments] = build(*arguments)
    return cast("T", shared[build, arguments])


def producer_of(value: Value) -> Node | None:
    """The node of the current block that computes `value`, if there is one."""
    return next((node for node in reversed(current_block().nodes) if value in node.outputs), None)


@contextmanager
def building(block: Block) -> Iterator[Block]:
    token = _BLOCK.set(block)
    try:
        yield block
    finally:
        _BLOCK.reset(token)


@contextmanager
def on_behalf_of(origin: str) -> Iterator[None]:
    """Records `origin`, an ONNX node, on each node that is added within the context."""
    token = _ORIGIN.set(origin)
    try:
        yield
    finally:
        _ORIGIN.reset(token)


def current_origin() -> str:
    return _ORIGIN.get()


def add_node(operation: Operation, inputs: Sequence[Value], outputs: Sequence[Value]) -> None:
    current_block().nodes.append(Node(operation, [*inputs], [*outputs], _ORIGIN.get()))
