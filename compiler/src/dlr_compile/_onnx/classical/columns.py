"""Follows the columns of a model's inputs through the nodes that only select, join or fill them."""

from collections.abc import Mapping, Sized
from typing import NamedTuple

import onnx

from dlr_compile._onnx.classical.editing import Graph, attribute

# A wider input is no table: the runtime would refuse its description.
_MOST_COLUMNS = 1 << 21


class Column(NamedTuple):
    input: str
    offset: int


# For each value that is made of the inputs' columns, which one each of its own columns is.
Origins = Mapping[str, tuple[Column, ...]]


def width_of(value: onnx.ValueInfoProto) -> int | None:
    """The number of columns of an input, if it is a vector or a matrix of fixed width."""
    match [*value.type.tensor_type.shape.dim]:
        case [_]:
            return 1
        case [_, columns] if 0 < columns.dim_value <= _MOST_COLUMNS:
            return int(columns.dim_value)
    return None


def rank_of(value: onnx.ValueInfoProto) -> int:
    return len(value.type.tensor_type.shape.dim)


def origins_in(graph: Graph, passes_imputers: bool) -> Origins:
    """With `passes_imputers`, a column is still itself after its missing cells are filled in."""
    columns = {
        it.name: tuple(Column(it.name, offset) for offset in range(width))
        for it in graph.inputs()
        if (width := width_of(it))
    }
    matrices = {it.name: columns[it.name] for it in graph.inputs() if _is_matrix(it)}
    for node in graph.nodes():
        if found := _columns_of(graph, node, matrices, passes_imputers):
            matrices[node.output[0]] = found
    return columns | matrices


def _is_matrix(value: onnx.ValueInfoProto) -> bool:
    return rank_of(value) == 2 and width_of(value) is not None


def _columns_of(
    graph: Graph, node: onnx.NodeProto, known: Origins, passes_imputers: bool
) -> tuple[Column, ...] | None:
    first = known.get(node.input[0]) if node.input else None
    is_across = node.op_type == "Gather" and attribute(node, "axis") in (1, -1)
    match node.op_type:
        case "Identity" | "Cast":
            return first
        case "Concat" | "FeatureVectorizer" if joins_columns(node, known):
            return tuple(column for it in node.input for column in known[it])
        case "Gather" | "ArrayFeatureExtractor" if first and len(node.input) == 2:
            indices = graph.constant(node.input[1])
            if indices is None or not all(-len(first) <= it < len(first) for it in indices.flat):
                return None
            if node.op_type != "Gather" or (is_across and indices.ndim == 1):
                return tuple(first[index] for index in indices.flat)
        case "Imputer" if passes_imputers:
            return first
        case "Where" if passes_imputers and imputed_marker(graph, node) is not None:
            return known.get(node.input[2])
    return None


def joins_columns(node: onnx.NodeProto, known: Mapping[str, Sized]) -> bool:
    """Whether a `Concat` or a `FeatureVectorizer` puts known columns side by side, and no more."""
    if not all(it in known for it in node.input):
        return False
    widths = [len(known[it]) for it in node.input]
    return attribute(node, "axis") in (1, -1) or attribute(node, "inputdimensions") == widths


def imputed_marker(graph: Graph, node: onnx.NodeProto) -> object:
    """The value that a `Where` replaces, if it is how skl2onnx writes an imputer of categories."""
    if node.op_type != "Where" or len(node.input) != 3:
        return None
    cast = graph.producer(node.input[0], "Cast")
    test = cast and graph.producer(cast.input[0], "LabelEncoder")
    filler = graph.producer(node.input[1], "LabelEncoder")
    key = graph.constant(filler.input[0]) if filler else None
    if test is None or test.input[0] != node.input[2] or key is None or key.shape != (1,):
        return None
    is_test = (attribute(test, "values_int64s"), attribute(test, "default_int64")) == ([1], 0)
    markers = attribute(test, "keys_strings") or attribute(test, "keys_int64s")
    return markers[0] if is_test and markers else None
