"""Runs an ONNX model on onnxruntime."""

from collections.abc import Callable

import onnx

from dlr_compile._formats.cases import Array
from dlr_compile._no_telemetry import import_onnxruntime


def load_on_onnxruntime(model: onnx.ModelProto) -> Callable[..., list[Array]]:
    """A function from the model's inputs, in order, to its outputs."""
    session = import_onnxruntime().InferenceSession(
        model.SerializeToString(), providers=["CPUExecutionProvider"]
    )
    names = [value.name for value in session.get_inputs()]

    def run(*inputs: Array) -> list[Array]:
        return list(session.run(None, dict(zip(names, inputs, strict=True))))

    return run
