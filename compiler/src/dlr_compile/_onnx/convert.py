"""Turns an ONNX model into the compiler's graph."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import onnx

from dlr_compile import _dtypes as dtypes
from dlr_compile._errors import CompileError
from dlr_compile._ir.assumptions import Assumptions
from dlr_compile._ir.cases import as_output
from dlr_compile._ir.either import Either, ranks
from dlr_compile._ir.graph import Block, building, is_a
from dlr_compile._ir.operations.control import Require
from dlr_compile._ir.positions import replaced
from dlr_compile._ir.requirements import require_with
from dlr_compile._ir.symbols import measure, measured
from dlr_compile._ir.tensor import Tensor
from dlr_compile._onnx.classical.known_values import KnownValues, known_values
from dlr_compile._onnx.nodes import NodeConverter, Scope, opsets_of
from dlr_compile._onnx.refusals import RefusedError
from dlr_compile._onnx.ties import AllTiedError, Axis, Ties, require_same
from dlr_compile._operators.call import Item, dtype_name
from dlr_compile._progress import say, warn
from dlr_compile._sizes.functions import at_least
from dlr_compile._sizes.polynomial import Size, Symbol, symbols_in

LONGEST_AXIS = 2**31 - 1
# What exporters write for a dimension that has no name.
_NO_NAMES = ("", "?", "*", "-1", "None", "none", "dynamic", "Dynamic", "unknown")


@dataclass(frozen=True)
class Network:
    main: Block
    input_names: list[str]
    output_names: list[str]
    # The open dimensions of the inputs, by name.
    dimensions: dict[str, Symbol]
    # Every value of the top-level graph, by its ONNX name.
    values: Mapping[str, Item]
    # Maps each dimension that was renamed, because it need not equal the others of its name, to the
    # one that kept the name.
    renamed: Mapping[Symbol, Symbol]
    # The categories and the tokens that the model looks its inputs up in.
    known_values: KnownValues

    def requirements(self) -> dict[Size, str]:
        """The conditions on `dimensions` alone, each with the first node that needs it."""
        own = set(self.dimensions.values())
        origins: dict[Size, str] = {}
        for node in self.main.nodes:
            if is_a(node, Require):
                origins.setdefault(node.operation.condition, node.origin)
        return {it: origin for it, origin in origins.items() if own.issuperset(symbols_in(it))}


def convert(model: onnx.ModelProto, folder: Path) -> Network:
    """Converts a model. `folder` has the files of external data."""
    ties = Ties.none_yet(_open_axes(true_inputs(model)))
    if not ties.is_complete:
        try:
            _Conversion(model, folder, ties, is_searching=True)
            return _Conversion(model, folder, ties, is_searching=False).network()
        except (AllTiedError, RefusedError):
            # An operator may rely on the names, and a refusal must use those that --dim takes.
            ties.complete()
    return _Conversion(model, folder, ties, is_searching=False).network()


class _Conversion:
    """One pass over the model's nodes. Raises `RefusedError` if some cannot be compiled."""

    def __init__(
        self, model: onnx.ModelProto, folder: Path, ties: Ties, is_searching: bool
    ) -> None:
        self._inputs = inputs = true_inputs(model)
        self._model = model
        self._folder = folder
        self._new_names = ties.new_names()
        with building(Block()) as self._main:
            parameters, self._dimensions = _declare(inputs, self._new_names, self._main)
            ties.begin(parameters, is_searching)
            values: dict[str, Item] = {
                it.name: tensor for it, tensor in zip(inputs, parameters, strict=True)
            }
            self._scope = Scope(values, opsets_of(model.opset_import), ties)
            converter = NodeConverter(model, folder, list(self._dimensions))
            results = converter.graph(model.graph, self._scope)
        if converter.refusals:
            raise RefusedError(converter.refusals)
        self._outputs = [
            (it.name, item) for it, item in zip(model.graph.output, results, strict=True)
        ]
        self._limitations = converter.cases.limitations

    def network(self) -> Network:
        """Finishes the graph, and tells the user of behaviour that the declarations do not show."""
        assumed = self._scope.assumed
        with building(self._main):
            self._main.results = [_as_output(name, item, assumed) for name, item in self._outputs]
        for name, item in self._outputs:
            _tell_of_ranks(name, item, assumed)
        for origin, reason in self._limitations.items():
            warn(f"a run fails at {origin} for some ranks that its input can have: {reason}")
        declared = _open_axes(self._inputs)
        for name, axis in {declared[it]: it for it in reversed(self._new_names)}.items():
            say(f"the axes named {name!r} need not all agree; for example, {axis} may differ")
        renamed = {
            self._dimensions[new]: self._dimensions[declared[axis]]
            for axis, new in self._new_names.items()
        }
        return Network(
            self._main,
            [value.name for value in self._inputs],
            [name for name, _ in self._outputs],
            self._dimensions,
            self._scope.values,
            renamed,
            known_values(self._model, self._folder),
        )


def true_inputs(model: onnx.ModelProto) -> list[onnx.ValueInfoProto]:
    weights = {tensor.name for tensor in model.graph.initializer}  # old exporters list them too
    inputs = [value for value in model.graph.input if value.name not in weights]
    for value in inputs:
        kind = value.type.tensor_type
        if value.type.HasField("map_type"):
            raise CompileError(
                f"input {value.name!r} is a map, as a DictVectorizer takes, and dlr has none; "
                "train on named columns with a ColumnTransformer"
            )
        if not kind.HasField("shape"):
            raise CompileError(
                f"expected input {value.name!r} to be a tensor of known rank; declare its shape in "
                "the model, with a name for each open dimension"
            )
        _require_known_type(f"input {value.name!r}", dtype_name(kind.elem_type))
    return inputs


def declared_shape(value: onnx.ValueInfoProto) -> list[int | str]:
    """An input's shape, with a name for each open dimension. An unnamed one is `INPUT.AXIS`."""

    def size_of(axis: int, dimension: onnx.TensorShapeProto.Dimension) -> int | str:
        if dimension.HasField("dim_value") and dimension.dim_value >= 0:
            return int(dimension.dim_value)
        return (
            f"{value.name}.{axis}" if dimension.dim_param in _NO_NAMES else str(dimension.dim_param)
        )

    return [size_of(*pair) for pair in enumerate(value.type.tensor_type.shape.dim)]


def _open_axes(inputs: Sequence[onnx.ValueInfoProto]) -> dict[Axis, str]:
    """The open axes of the inputs, each with its name."""
    return {
        Axis(number, value.name, axis): size
        for number, value in enumerate(inputs)
        for axis, size in enumerate(declared_shape(value))
        if isinstance(size, str)
    }


def _declare(
    inputs: Sequence[onnx.ValueInfoProto], new_names: Mapping[Axis, str], main: Block
) -> tuple[list[Tensor], dict[str, Symbol]]:
    """Makes the graph's parameters, and a symbol for each name that is left after `new_names`."""
    forms = [(dtype_name(it.type.tensor_type.elem_type), declared_shape(it)) for it in inputs]
    tensors, source, places = measured(forms)
    main.parameters = list(tensors)
    measure(tensors, source, places)
    firsts: dict[str, tuple[Axis, Size]] = {}
    for axis, declared in _open_axes(inputs).items():
        tensor = tensors[axis.input_number]
        name = new_names.get(axis, declared)
        size = tensor.shape[axis.number]
        if axis in new_names and name not in firsts:
            size = _measured_apart(tensor, axis.number, name)
        first_axis, first = firsts.setdefault(name, (axis, size))
        require_same(declared, (first_axis, first), (axis, size))
        require_with(
            at_least(LONGEST_AXIS, first),
            [f"{first_axis} is ", first, f", past the limit of {LONGEST_AXIS}"],
        )
        tensor.shape = replaced(tensor.shape, axis.number, first)
    return tensors, {name: symbols_in(size)[0] for name, (_, size) in firsts.items()}


def _measured_apart(tensor: Tensor, axis: int, name: str) -> Size:
    """A symbol with a source of its own. Layers that differ only in such symbols share kernels."""
    (like,), source, places = measured([(tensor.dtype, replaced(tensor.shape, axis, name))])
    measure([tensor], source, places)
    return like.shape[axis]


def _tell_of_ranks(name: str, item: Item, assumed: Assumptions) -> None:
    if isinstance(item, Either) and len(found := ranks(item, assumed)) > 1:
        listed = " or ".join(map(str, sorted(found)))
        say(
            f"the rank of output {name!r} depends on the input: it is {listed}, as in onnxruntime. "
            "The metadata states the highest, so read its shape after each run"
        )


def _as_output(name: str, item: Item, assumed: Assumptions) -> Tensor:
    if isinstance(item, Either):
        item = as_output(item, assumed)
    if not isinstance(item, Tensor):
        found = "nothing" if item is None else "a sequence; make each of its tensors an output"
        raise CompileError(f"expected output {name!r} to be a tensor, found {found}")
    _require_known_type(f"output {name!r}", item.dtype)
    return item


def _require_known_type(what: str, dtype: str) -> None:
    if dtype not in dtypes.ALL:
        raise CompileError(
            f"{what} holds {dtype}, and dlr takes {', '.join(dtypes.ALL)}; "
            "convert it outside the model"
        )
