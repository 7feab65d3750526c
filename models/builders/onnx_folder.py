"""The folder of an uncompiled network: `model.onnx`, labels, and cases from onnxruntime."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

import onnx

from dlr_compile._formats.cases import Array, write_case
from dlr_compile._onnx.reference import load_on_onnxruntime


def write_onnx_folder(
    folder: Path,
    model: onnx.ModelProto,
    cases: Mapping[str, Sequence[Array]],
    labels: Sequence[str] = (),
) -> None:
    onnx.save(model, folder / "model.onnx")
    run = load_on_onnxruntime(model)
    for name, inputs in cases.items():
        write_case(folder, name, inputs, run(*inputs))
    if labels:
        (folder / "labels.json").write_text(json.dumps(labels, indent=0) + "\n")
