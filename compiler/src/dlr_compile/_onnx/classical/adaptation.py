"""Applies the rewrites in order, and gives the metadata for the text that they took out."""

import json
from pathlib import Path

import onnx

from dlr_compile._errors import CompileError
from dlr_compile._onnx.classical.doubles import replace_operators_on_doubles
from dlr_compile._onnx.classical.editing import STRING, Graph
from dlr_compile._onnx.classical.missing import required_columns
from dlr_compile._onnx.classical.outputs import replace_maps, split_sequences
from dlr_compile._onnx.classical.repairs import repair
from dlr_compile._onnx.classical.strings import declare_spelt_integers_as_strings, number_strings
from dlr_compile._onnx.classical.table import Table
from dlr_compile._onnx.classical.text import take_tokens_as_inputs
from dlr_compile._operators.features import ML

# The runtime reads 4 MiB of metadata, and the other keys need some.
MOST_METADATA_BYTES = 3 << 20


def adapt_classical_model(model: onnx.ModelProto, folder: Path) -> dict[str, object]:
    """Rewrites a classical model in place, and returns its keys of the metadata.

    Any other model stays as it is, and has none.
    """
    if not _is_classical(model):
        return {}
    graph = Graph(model, folder)
    declare_spelt_integers_as_strings(graph)
    table = Table(graph)
    repair(graph)
    replace_maps(graph)
    split_sequences(graph)
    texts = take_tokens_as_inputs(graph)
    numbered = number_strings(graph)
    if table.has_strings:
        table.declare_inputs(texts)
    required = required_columns(graph)
    graph.tidy()
    replace_operators_on_doubles(graph)

    keys: dict[str, object] = {}
    if table.exists:
        keys["TableColumns"] = table.description(texts, numbered.categories, required)
    if numbered.labels:
        labels = numbered.labels.items()
        outputs = {n: {"CategoricalString": dict(enumerate(names))} for n, names in labels}
        keys["DataTransform"] = {"Output": outputs}
    if (size := metadata_bytes(keys)) > MOST_METADATA_BYTES:
        raise CompileError(
            f"its words, categories and labels take {size} bytes of metadata, past the limit of "
            f"{MOST_METADATA_BYTES}; train with fewer, as max_features and min_df make a vectorizer"
        )
    return keys


def metadata_bytes(keys: dict[str, object]) -> int:
    return len(json.dumps(keys, indent=4))


def _is_classical(model: onnx.ModelProto) -> bool:
    graph = model.graph
    return (
        model.producer_name == "skl2onnx"
        or any(node.domain == ML for node in graph.node)
        or any(it.type.tensor_type.elem_type == STRING for it in (*graph.input, *graph.output))
    )
