"""The text encoder, all-MiniLM-L6-v2, at a fixed length."""

from pathlib import Path

import numpy as np
import onnx

from dlr_compile._formats.cases import Array
from models.builders.onnx_folder import write_onnx_folder
from models.downloads import hugging_face_file

_REPOSITORY = "Xenova/all-MiniLM-L6-v2"
_MODEL_SHA256 = "759c3cd2b7fe7e93933ad23c4c9181b7396442a2ed746ec7c1d46192c469c46e"
_VOCABULARY_SHA256 = "07eced375cec144d27c900241f3e339478dec958f92fddbc551f295c992038a3"
_TOKENS = 32
# Every word is a whole token, so no tokeniser is needed.
_SENTENCES = {
    "cat": "the cat sleeps on a warm window all afternoon .",
    "train": "the night train to the coast left an hour late , so we had dinner at the station .",
}


def build(folder: Path) -> None:
    model = onnx.load_from_string(
        hugging_face_file(_REPOSITORY, "onnx/model.onnx", _MODEL_SHA256).read_bytes()
    )
    for value in model.graph.input:
        batch, sequence = value.type.tensor_type.shape.dim
        batch.dim_value = 1
        sequence.dim_value = _TOKENS
    vocabulary = hugging_face_file(_REPOSITORY, "vocab.txt", _VOCABULARY_SHA256)
    tokens = vocabulary.read_text(encoding="utf-8").split("\n")
    cases = {name: _encoded(sentence, tokens) for name, sentence in _SENTENCES.items()}
    write_onnx_folder(folder, model, cases)


def _encoded(sentence: str, tokens: list[str]) -> list[Array]:
    """Token ids, attention mask and token types."""
    words = ["[CLS]", *sentence.split(), "[SEP]"]
    ids = np.zeros((1, _TOKENS), "int64")
    ids[0, : len(words)] = [tokens.index(word) for word in words]
    return [ids, (ids != 0).astype("int64"), np.zeros_like(ids)]
