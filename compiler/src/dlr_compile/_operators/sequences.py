"""Sequences and optionals. They exist only while compiling, so their lengths must be constants."""

from dlr_compile._ir.graph import InvalidError
from dlr_compile._ir.layout import axis_of, concatenate, squeeze, unsqueeze
from dlr_compile._ir.symbols import read_sizes
from dlr_compile._ir.tensor import Tensor, constant
from dlr_compile._operators.call import Call, Item, Subgraph, operator
from dlr_compile._operators.gather import gather
from dlr_compile._operators.shapes import split_into
from dlr_compile._sizes.polynomial import Size


def _sequence(call: Call) -> list[Tensor]:
    if not isinstance(items := call.items[0], list):
        raise InvalidError(f"expected a sequence, found {items}")
    return items


def _position(call: Call, input_number: int, default: int, count: int) -> int:
    given = call.constant(input_number)
    position = default if given is None else int(given.item())
    length = len(_sequence(call))
    if not -length <= position < count:
        raise InvalidError(f"position {position} is outside a sequence of {length}")
    return position + length if position < 0 else position


@operator("SequenceEmpty", "SequenceConstruct")
def construct(call: Call) -> list[Item]:
    call.ignore("dtype")
    return [call.inputs()]


@operator("SequenceLength")
def length_of(call: Call) -> Tensor:
    return constant(len(_sequence(call)), "int64")


@operator("SequenceAt")
def item_at(call: Call) -> Tensor:
    items = _sequence(call)
    if not call.input(1).is_constant and len({item.shape for item in items}) == 1:
        stacked = concatenate([unsqueeze(item, 0) for item in items], 0)
        return gather(stacked, squeeze(call.input(1), *range(call.input(1).rank)), 0)
    return items[_position(call, 1, 0, len(items))]


@operator("SequenceInsert")
def insert(call: Call) -> list[Item]:
    items = _sequence(call)
    position = _position(call, 2, len(items), len(items) + 1)
    return [[*items[:position], call.input(1), *items[position:]]]


@operator("SequenceErase")
def erase(call: Call) -> list[Item]:
    items = _sequence(call)
    position = _position(call, 1, -1, len(items))
    return [[*items[:position], *items[position + 1 :]]]


@operator("SequenceMap")
def map_items(call: Call) -> list[Item]:
    body: Subgraph = call.required("body")
    results: list[list[Tensor]] = [[] for _ in range(body.output_count)]
    for position in range(len(_sequence(call))):
        outputs = body.build([it[position] if isinstance(it, list) else it for it in call.items])
        for sequence, output in zip(results, outputs, strict=True):
            if not isinstance(output, Tensor):
                raise InvalidError("expected its body to give tensors")
            sequence.append(output)
    return [*results]


@operator("SplitToSequence")
def split_to_sequence(call: Call) -> list[Item]:
    x = call.input()
    axis = axis_of(call.attribute("axis"), x.rank)
    keeps_axis = call.attribute("keepdims")
    split = call.optional(1)
    lengths: list[Size] = list(read_sizes(split)) if split else [1]
    if split is None or split.rank == 0:
        if (each := int(lengths[0])) < 1:
            raise InvalidError(f"expected parts of at least 1, found {each}")
        whole, rest = divmod(int(x.shape[axis]), each)
        lengths = [*[each] * whole, *[rest] * (rest > 0)]
    parts = split_into(x, axis, lengths)
    return [parts if split or keeps_axis else [squeeze(part, axis) for part in parts]]


@operator("ConcatFromSequence")
def concat_from_sequence(call: Call) -> Tensor:
    axis = call.required("axis")
    if not (items := _sequence(call)):
        raise InvalidError("the sequence is empty")
    return concatenate(
        [unsqueeze(it, axis) for it in items] if call.attribute("new_axis") else items, axis
    )


@operator("Optional")
def optional(call: Call) -> list[Item]:
    call.ignore("type")
    return [*call.items, None][:1]


@operator("OptionalHasElement")
def has_element(call: Call) -> Tensor:
    return constant(bool(call.items) and call.items[0] is not None)


@operator("OptionalGetElement")
def get_element(call: Call) -> list[Item]:
    if call.items[0] is None:
        raise InvalidError("the optional is empty")
    return call.items[:1]
