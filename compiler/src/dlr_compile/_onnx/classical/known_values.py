"""Finds the categories and tokens that a model knows, so that made-up inputs can hold them."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import onnx

from dlr_compile._onnx.classical.columns import origins_in
from dlr_compile._onnx.classical.editing import Graph, attribute
from dlr_compile._onnx.classical.encoders import before_fractions_are_marked

# For some inputs by name, the integers that each column may hold. A column with none holds any
# number, and a list of one column stands for all.
KnownValues = Mapping[str, Sequence[Sequence[int]]]

_LISTS = {
    "OneHotEncoder": "cats_int64s",
    "LabelEncoder": "keys_int64s",
    "TfIdfVectorizer": "pool_int64s",
}


def known_values(model: onnx.ModelProto, folder: Path) -> KnownValues:
    if not any(node.op_type in _LISTS for node in model.graph.node):
        return {}
    graph = Graph(model, folder)
    origins = origins_in(graph, passes_imputers=True)
    inputs = {it.name for it in graph.inputs()}
    found: dict[str, list[Sequence[int]]] = {}
    for node in graph.nodes(*_LISTS):
        values = attribute(node, _LISTS[node.op_type], [])
        values = values or _known_floats(attribute(node, "keys_floats", []))
        operand = before_fractions_are_marked(graph, node.input[0]) if node.input else ""
        if operand in inputs and operand not in origins and values:
            found[operand] = [values]
        for name, offset in origins.get(operand, ()):
            columns = found.setdefault(name, [()] * len(origins[name]))
            # An imputer looks one value up, and the encoder after it has the categories.
            columns[offset] = max(columns[offset], values, key=len)
    return found


def _known_floats(keys: Sequence[float]) -> list[int]:
    return [int(it) for it in keys if it.is_integer() and abs(it) < 2**63]
