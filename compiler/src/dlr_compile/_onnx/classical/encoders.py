"""Mends what skl2onnx's encoders make of missing and unknown cells."""

import math

import numpy as np
import onnx
from onnx import TensorProto

from dlr_compile._onnx.classical.columns import origins_in
from dlr_compile._onnx.classical.editing import Graph, attribute, replace_attribute
from dlr_compile._operators.features import ML

# How skl2onnx writes pandas' missing value as a category.
NULL_CATEGORY = "<NA>"
# A number that is no category, and that each type of a column holds exactly.
_NO_CATEGORY = -(1 << 62)


def refuses_unknown(graph: Graph, encoder: onnx.NodeProto) -> bool:
    """skl2onnx gives a `LabelEncoder` no default for `handle_unknown="error"`."""
    has_default = any(it.name.startswith("default_") for it in encoder.attribute)
    return graph.is_from_scikit_learn and not has_default


def _ordinal_columns(
    graph: Graph, joined: onnx.NodeProto
) -> list[tuple[onnx.NodeProto, onnx.NodeProto]]:
    """The `LabelEncoder` and the `Reshape` of each column, if a `Concat` ends an encoder."""
    columns = []
    for name in joined.input:
        column = graph.producer(name, "Reshape")
        if column is None or not (encoder := graph.producer(column.input[0], "LabelEncoder")):
            return []
        columns.append((encoder, column))
    return columns


def restore_missing_ordinals(graph: Graph, joined: onnx.NodeProto) -> bool:
    """The export numbers the category NaN like the others."""
    encoders = [encoder for encoder, _ in _ordinal_columns(graph, joined)]
    if not any(map(_numbers_nan, encoders)):
        return False
    for encoder in encoders:
        values = [*map(float, _values_of(encoder))]
        keys = attribute(encoder, "keys_strings", [])
        if _numbers_nan(encoder) and max(keys, default="") == "nan":
            # The text "nan" would be sorted there too, so that keeps its number.
            replace_attribute(encoder, "keys_strings", "keys_strings", [*keys, NULL_CATEGORY])
            values.append(math.nan)
        elif _numbers_nan(encoder):
            values[-1] = math.nan
        replace_attribute(encoder, "values_int64s", "values_floats", values)
        if (default := attribute(encoder, "default_int64")) is not None:
            replace_attribute(encoder, "default_int64", "default_float", float(default))
    return True


def _values_of(encoder: onnx.NodeProto) -> list[float]:
    return list(attribute(encoder, "values_int64s") or attribute(encoder, "values_floats", []))


def _numbers_nan(encoder: onnx.NodeProto) -> bool:
    keys = attribute(encoder, "keys_strings") or attribute(encoder, "keys_floats") or [None]
    return str(keys[-1]) == "nan" and _values_of(encoder) == [*range(len(keys))]


def refuse_unknown_ordinals(graph: Graph) -> None:
    """Fails the run for a number that an `OrdinalEncoder` refuses, where the export gives -1."""
    for joined in graph.nodes("Concat"):
        for encoder, column in _ordinal_columns(graph, joined):
            if refuses_unknown(graph, encoder) and not attribute(encoder, "keys_strings"):
                _require_known(graph, encoder, column)


def _require_known(graph: Graph, encoder: onnx.NodeProto, column: onnx.NodeProto) -> None:
    """A `OneHotEncoder` is the operator that can fail. It gets one category for all known cells."""
    x = encoder.input[0]
    kind, dtype = (
        ("floats", "float32") if attribute(encoder, "keys_floats") else ("int64s", "int64")
    )
    keys = attribute(encoder, f"keys_{kind}")
    table = {f"keys_{kind}": keys, "values_int64s": [1] * len(keys), "default_int64": 0}
    found = graph.computed("LabelEncoder", x, domain=ML, **table)
    known = graph.add_constant(f"{x}_known", np.array(_NO_CATEGORY, dtype))
    probe = graph.computed("Where", graph.computed("Cast", found, to=TensorProto.BOOL), known, x)
    ones = graph.computed("OneHotEncoder", probe, domain=ML, cats_int64s=[_NO_CATEGORY], zeros=0)
    graph.producers[ones].name = f"ordinals of {x}"
    if attribute(encoder, "values_int64s"):
        ones = graph.computed("Cast", ones, to=TensorProto.INT64)
    name = column.output[0]
    factors = [graph.make_room_after(name), graph.computed("Reshape", ones, column.input[1])]
    graph.add_node("Mul", factors, name)


def keep_fractions_unknown(graph: Graph) -> None:
    """The export rounds floats to integers for a `OneHotEncoder`, so 1.5 passes for 1."""
    encoders = graph.nodes("OneHotEncoder")
    origins = origins_in(graph, passes_imputers=True) if encoders else {}
    kinds = (TensorProto.FLOAT, TensorProto.DOUBLE)
    floats = {it.name for it in graph.inputs() if it.type.tensor_type.elem_type in kinds}
    for encoder in encoders:
        whole = encoder.input[0]
        cast = graph.producer(whole, "Cast")
        if cast is None or attribute(cast, "to") != TensorProto.INT64:
            continue
        if any(it.input in floats for it in origins.get(whole, ())):
            wide = (
                graph.computed("Cast", it, to=TensorProto.DOUBLE) for it in (*cast.input, whole)
            )
            has_fraction = graph.computed("Cast", graph.computed("Sub", *wide), to=TensorProto.BOOL)
            unknown = graph.add_constant(f"{whole}_unknown", np.array(_NO_CATEGORY, "int64"))
            encoder.input[0] = graph.computed("Where", has_fraction, unknown, whole)


def before_fractions_are_marked(graph: Graph, name: str) -> str:
    """What an encoder read before `keep_fractions_unknown`, if it now reads `name`."""
    choice = graph.producer(name, "Where")
    test = choice and graph.producer(choice.input[0], "Cast")
    return choice.input[2] if choice and test and graph.producer(test.input[0], "Sub") else name
