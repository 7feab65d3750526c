"""The text encoder at a fixed length."""

from pathlib import Path

import onnx

from models.builders.onnx_folder import write_onnx_folder
from models.networks.minilm import SENTENCES, encoded, published_file

_TOKENS = 32


def build(folder: Path) -> None:
    model = onnx.load_from_string(published_file("onnx/model.onnx").read_bytes())
    for value in model.graph.input:
        batch, sequence = value.type.tensor_type.shape.dim
        batch.dim_value = 1
        sequence.dim_value = _TOKENS
    cases = {name: encoded(sentence, _TOKENS) for name, sentence in SENTENCES.items()}
    write_onnx_folder(folder, model, cases)
