"""Values, nodes and blocks. The functions that build a graph append to the current block."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray

from dlr_compile._sizes.polynomial import Shape, Size, product


class UnsupportedError(Exception):
    """The model is valid, but cannot be compiled. The message may end with a way out."""


class InvalidError(Exception):
    """No input could make the model work."""


@dataclass(eq=False, repr=False)
class Value:
    dtype: str
    shape: Shape
    # The elements, if no node computes them. An array of objects holds sizes.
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


@dataclass(eq=False)
class Node:
    kind: str
    inputs: list[Value]
    outputs: list[Value]
    attributes: Mapping[str, Any]
    # What to call it in a message, such as `node "conv1" (Conv)`.
    origin: str


@dataclass(eq=False)
class Block:
    """Its nodes are in order of execution, and may read the values of enclosing blocks."""

    parameters: list[Value] = field(default_factory=list)
    nodes: list[Node] = field(default_factory=list)
    results: list[Value] = field(default_factory=list)

    def captured(self) -> list[Value]:
        """What it reads of enclosing blocks."""
        own = {*self.parameters, *(value for node in self.nodes for value in node.outputs)}
        read = [*(value for node in self.nodes for value in node.inputs), *self.results]
        return [value for value in dict.fromkeys(read) if value not in own and value.known is None]


_BLOCK: ContextVar[Block] = ContextVar("block")
_ORIGIN: ContextVar[str] = ContextVar("origin", default="")


def current_block() -> Block:
    return _BLOCK.get()


def producer_of(value: Value) -> Node | None:
    """If it is in the current block."""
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
    token = _ORIGIN.set(origin)
    try:
        yield
    finally:
        _ORIGIN.reset(token)


def current_origin() -> str:
    return _ORIGIN.get()


def add_node(
    kind: str, inputs: Sequence[Value], outputs: Sequence[Value], **attributes: object
) -> None:
    current_block().nodes.append(Node(kind, [*inputs], [*outputs], attributes, _ORIGIN.get()))
