"""Reads and changes the top-level graph of an ONNX model in place."""

from collections.abc import Sequence
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from dlr_compile._formats.cases import Array
from dlr_compile._onnx.attributes import attribute_value, read_tensor
from dlr_compile._onnx.protos import name_of, names_read, needed_in_order
from dlr_compile._onnx.refusals import Refusal

STRING = onnx.TensorProto.STRING
INTEGERS = (onnx.TensorProto.INT32, onnx.TensorProto.INT64)
# The first opset that has every operator that the rewrites add.
_LEAST_OPSET = 9


class Graph:
    def __init__(self, model: onnx.ModelProto, folder: Path) -> None:
        """`folder` has the files of external data."""
        self.model = model
        self.proto = graph = model.graph
        self.weights = {it.name: it for it in graph.initializer}
        self.producers = {name: node for node in graph.node for name in node.output if name}
        self._folder = folder
        self._names = {*self.weights, *self.producers, *(it.name for it in graph.input)}

    @property
    def is_from_scikit_learn(self) -> bool:
        return bool(self.model.producer_name == "skl2onnx")

    def inputs(self) -> list[onnx.ValueInfoProto]:
        return [it for it in self.proto.input if it.name not in self.weights]

    def nodes(self, *operators: str) -> list[onnx.NodeProto]:
        """The nodes that an output needs, in order: all of them, or those of some operators."""
        needed = needed_in_order(self.proto.node, [it.name for it in self.proto.output])
        return [it for it in needed if not operators or it.op_type in operators]

    def producer(self, name: str, *operators: str) -> onnx.NodeProto | None:
        """The node that gives a value, past any `Identity`, if it is of one of `operators`."""
        seen = set()
        while (node := self.producers.get(name)) and node.op_type == "Identity":
            if name in seen:
                return None
            seen.add(name)
            name = node.input[0]
        return node if node and node.op_type in operators else None

    def constant(self, name: str) -> Array | None:
        weight = self.weights.get(name)
        return None if weight is None else read_tensor(weight, self._folder).known

    def new_name(self, wanted: str) -> str:
        names = (f"{wanted}_{number}" if number > 1 else wanted for number in count(1))
        name = next(it for it in names if it not in self._names)
        self._names.add(name)
        return name

    def add_constant(self, wanted_name: str, array: Array) -> str:
        name = self.new_name(wanted_name)
        self.proto.initializer.append(numpy_helper.from_array(np.asarray(array), name))
        self.weights[name] = self.proto.initializer[-1]
        return name

    def add_node(self, operator: str, inputs: Sequence[str], output: str, **attributes: int) -> str:
        """Adds a node of the default domain, and returns `output`. `tidy` puts it in its place."""
        self.proto.node.append(helper.make_node(operator, inputs, [output], **attributes))  # type: ignore[arg-type]
        self.producers[output] = self.proto.node[-1]
        return output

    def computed(self, operator: str, *inputs: str, **attributes: Any) -> str:  # noqa: ANN401
        """Adds a node, which may have a `domain`, and returns the new name of its result."""
        output = self.new_name(f"{inputs[0]}_{operator.lower()}")
        return self.add_node(operator, inputs, output, **attributes)

    def stated(self, key: str) -> str | None:
        """What the user has put in the model's metadata, since the export lacks it."""
        return next((it.value for it in self.model.metadata_props if it.key == key), None)

    def make_room_after(self, name: str) -> str:
        """Renames a value where it is made, so that a new node can give `name` from it."""
        new_name = self.new_name(f"{name}_unconverted")
        if name in self.weights:
            self.weights[new_name] = self.weights.pop(name)
            self.weights[new_name].name = new_name
        else:
            node = self.producers[new_name] = self.producers.pop(name)
            node.output[[*node.output].index(name)] = new_name
        return new_name

    def tidy(self) -> None:
        """Sorts the nodes, and drops what no output needs and the types that may no longer hold."""
        graph = self.proto
        places = {tuple(node.output): place for place, node in enumerate(self.nodes())}
        for number in reversed(range(len(graph.node))):
            if tuple(graph.node[number].output) not in places:
                del graph.node[number]
        graph.node.sort(key=lambda node: places[tuple(node.output)])
        self.producers = {name: node for node in graph.node for name in node.output if name}
        del graph.value_info[:]
        for output in graph.output:
            output.ClearField("type")
        for number in reversed(range(len(graph.input))):
            if graph.input[number].name in self.weights:
                del graph.input[number]
        self.model.ir_version = max(self.model.ir_version, 4)  # a weight need not be an input
        imports = [it for it in self.model.opset_import if it.domain in ("", "ai.onnx")]
        for entry in imports or [self.model.opset_import.add()]:
            entry.version = max(entry.version, _LEAST_OPSET)

    def names_in_use(self) -> set[str]:
        read = {name for node in self.nodes() for name in names_read(node)}
        return read | {it.name for it in self.proto.output}

    def refusal(self, node: onnx.NodeProto, reason: str) -> Refusal:
        versions = {it.domain: it.version for it in self.model.opset_import}
        operator = f"{node.domain}.{node.op_type}" if node.domain else node.op_type
        return Refusal(name_of(node), operator, versions.get(node.domain, 0), reason)


def attribute(node: onnx.NodeProto, name: str, default: object = None) -> Any:  # noqa: ANN401
    """The value of an attribute that holds numbers, text or a graph."""
    found = next((it for it in node.attribute if it.name == name), None)
    return default if found is None else attribute_value(found, Path(), lambda graph: graph)


def replace_attribute(node: onnx.NodeProto, old: str, new: str, value: object) -> None:
    for number in reversed(range(len(node.attribute))):
        if node.attribute[number].name in (old, new):
            del node.attribute[number]
    node.attribute.append(helper.make_attribute(new, value))


def replace_operator(node: onnx.NodeProto, operator: str, inputs: Sequence[str]) -> None:
    """Makes a node one of the default domain, with no attributes. It keeps its name and outputs."""
    node.op_type = operator
    node.domain = ""
    node.input[:] = [*inputs]
    del node.attribute[:]
