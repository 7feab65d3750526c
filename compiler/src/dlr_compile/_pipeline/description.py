"""What `compiled.meta` says of a model: its tensors, rules and kernels, and its source."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

import onnx

from dlr_compile._export.model import APPENDING_ENTRY, Written
from dlr_compile._formats.manifest import file_digest
from dlr_compile._formats.metadata import TensorSpec, write_metadata
from dlr_compile._ir.graph import Value
from dlr_compile._lowering.decisions import PLAIN_LOOP
from dlr_compile._onnx.classical.adaptation import MOST_METADATA_BYTES, metadata_bytes
from dlr_compile._onnx.convert import Network
from dlr_compile._onnx.source import Source
from dlr_compile._passes.caches import Cache, kept_caches
from dlr_compile._pipeline.input_rules import input_rules
from dlr_compile._pipeline.precision import Accuracy, Compiled
from dlr_compile._progress import warn
from dlr_compile._recipes.recipe import Recipe
from dlr_compile._sizes.polynomial import as_atom
from dlr_compile._version import __version__

_MOST_NODE_BYTES = 256 << 10
_LONGEST_NODE = 200


def describe(
    network: Network,
    source: Source,
    recipe: Recipe,
    compiled: Compiled,
    hints: Sequence[object],
    folder: Path,
) -> None:
    inputs = list(zip(network.input_names, network.main.parameters, strict=True))
    outputs = list(zip(network.output_names, network.main.results, strict=True))
    additions = {
        "Provenance": _provenance(source, recipe, compiled.accuracy),
        "DimensionNames": {
            "Inputs": _dimension_names(inputs, network),
            "Outputs": _dimension_names(outputs, network),
        },
        "InputRules": input_rules(network),
        **({"InputHints": hints} if hints else {}),
        **_caches(network, compiled),
        **source.table_keys,
        "KernelNodes": dict(_kernel_nodes(compiled.written)),
    }
    write_metadata(folder, _specs(inputs), _specs(outputs), additions)


def _caches(network: Network, compiled: Compiled) -> dict[str, object]:
    inputs, outputs = network.input_names, network.output_names
    growing = compiled.written.caches
    kept = kept_caches(compiled.stages.last, growing, inputs, outputs)

    def listed(caches: Sequence[Cache]) -> list[object]:
        return [
            {
                "input": inputs[cache.input],
                "output": outputs[cache.output],
                "axis": cache.axis,
                "empty_shape": cache.empty_shape,
            }
            for cache in caches
        ]

    stated = {"Function": APPENDING_ENTRY, "Growing": listed(growing), "Kept": listed(kept)}
    return {"KeyValueCaches": stated} if growing else {}


def _specs(tensors: Sequence[tuple[str, Value]]) -> list[TensorSpec]:
    return [
        TensorSpec(name, it.dtype, tuple(n if isinstance(n, int) else None for n in it.shape))
        for name, it in tensors
    ]


def _dimension_names(
    tensors: Sequence[tuple[str, Value]], network: Network
) -> dict[str, list[str | None]]:
    names: dict[object, str] = {symbol: name for name, symbol in network.dimensions.items()}
    axes = {name: [names.get(as_atom(size)) for size in value.shape] for name, value in tensors}
    return {tensor: named for tensor, named in axes.items() if any(named)}


def _kernel_nodes(written: Written) -> Iterator[tuple[str, str]]:
    """What `dlr profile` shows beside each kernel: its first node, and why it is a plain loop."""
    kernels = written.kernels
    marks = {
        kernels.name_of(it.calls[-1]): f"  [plain loop: {it.why_plain}]"
        for it in reversed(written.decisions)
        if it.rule == PLAIN_LOOP
    }
    room = _MOST_NODE_BYTES
    for name, origin in zip(kernels.names, kernels.origins, strict=True):
        entry = (name, origin[:_LONGEST_NODE] + marks.get(name, ""))
        room -= len(json.dumps(entry)) + 16
        if origin and room >= 0:
            yield entry


def _provenance(source: Source, recipe: Recipe, accuracy: Accuracy | None) -> dict[str, object]:
    model = source.model
    opsets = {entry.domain or "ai.onnx": entry.version for entry in model.opset_import}
    properties = _fitting(model, MOST_METADATA_BYTES - metadata_bytes(source.table_keys))
    optional = {
        "opset": opsets.get("ai.onnx"),
        "producer": f"{_text(model.producer_name)} {_text(model.producer_version)}".strip(),
        "doc_string": properties.pop(None, ""),
        "domain": _text(model.domain),
        "model_version": model.model_version,
    }
    return {
        "compiler": "dlr-compile",
        "compiler_version": __version__,
        "recipe": recipe.name,
        **(_accuracy_record(accuracy) if accuracy else {}),
        "source_sha256": source.sha256,
        "external_data_sha256": {
            name: file_digest(file, "sha256") for name, file in source.data_files.items()
        },
        **{key: value for key, value in optional.items() if value},
        "opsets": opsets,
        "properties": properties,
    }


def _accuracy_record(accuracy: Accuracy) -> dict[str, object]:
    layers = [name[:_LONGEST_NODE] for name in accuracy.float_layers]
    error = {} if accuracy.error is None else {"measured_error": accuracy.error}
    return {**error, "float_layers": layers}


def _fitting(model: onnx.ModelProto, room: int) -> dict[str | None, str]:
    """The model's own metadata, with its `doc_string` under `None`, less what is too long."""
    texts: dict[str | None, str] = {_text(it.key): _text(it.value) for it in model.metadata_props}
    texts[None] = _text(model.doc_string)
    for key in sorted(texts, key=lambda key: len(texts[key])):
        room -= len(json.dumps([key, texts[key]])) + 16  # and its indentation
        if room < 0:
            warn(f"the model's metadata {key or 'doc_string'!r} is too long, and was left out")
            del texts[key]
    return texts


def _text(value: str | bytes) -> str:
    """Decodes a protobuf string, which arrives as bytes if it is not valid UTF-8."""
    return value.decode(errors="replace") if isinstance(value, bytes) else value
