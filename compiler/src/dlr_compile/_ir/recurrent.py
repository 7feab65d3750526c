"""Recurrent layers. The node takes the products of the inputs, which need no order, ready made.

It has the kind "recurrent" and the attribute `layer`. Its inputs are those of `Operands`, in that
order and without the missing ones. Its outputs are each step's state [steps, batch, directions,
width], the last state [directions, batch, width] and, for an LSTM, the last cell.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

T = TypeVar("T")

# The gates of each cell, in the order of their weights.
GATES = {
    "rnn": ("state",),
    "gru": ("update", "reset", "candidate"),
    "lstm": ("input", "output", "forget", "candidate"),
}


class Activation(NamedTuple):
    # ONNX's, in lower case.
    name: str
    alpha: float = 0.0
    beta: float = 0.0


USUAL_ACTIVATIONS = {
    "rnn": (Activation("tanh"),),
    "gru": (Activation("sigmoid"), Activation("tanh")),
    "lstm": (Activation("sigmoid"), Activation("tanh"), Activation("tanh")),
}


@dataclass(frozen=True)
class Direction:
    is_reversed: bool
    activations: tuple[Activation, ...]


@dataclass(frozen=True)
class Operands(Generic[T]):
    # [steps, batch, directions, gates * width], with every bias but `candidate_bias`.
    projected: T
    # [directions, gates * width, width]
    weights: T
    # int64 [batch], from 0 to the number of steps. The states past a length are 0, and so are the
    # last state and the last cell of an empty sequence.
    lengths: T
    # [directions, batch, width]
    first_state: T
    first_cell: T | None = None
    # [directions, 3 * width], for the first three gates of an LSTM.
    peepholes: T | None = None
    # [directions, width]. With it, a GRU resets the biased product, and otherwise the state.
    candidate_bias: T | None = None

    def present(self) -> dict[str, T]:
        return {name: value for name, value in vars(self).items() if value is not None}


@dataclass(frozen=True)
class Layer:
    cell: str
    directions: tuple[Direction, ...]
    # The fields of `Operands` that the node has.
    operand_names: tuple[str, ...]
    # The largest magnitude that reaches a gate's activation.
    clip: float | None
    # Whether an LSTM's forget gate is 1 less its input gate.
    couples_gates: bool

    def operands(self, inputs: Sequence[T]) -> Operands[T]:
        return Operands(**dict(zip(self.operand_names, inputs, strict=True)))

    @property
    def is_usual(self) -> bool:
        """Whether it has the default activations, and no clip, peepholes or coupled gates."""
        usual = USUAL_ACTIVATIONS[self.cell]
        has_extras = self.clip or self.couples_gates or "peepholes" in self.operand_names
        return not has_extras and all(it.activations == usual for it in self.directions)
