"""A classifier that compiles in seconds and has a layer of each kind that recipes change."""

from pathlib import Path

import numpy as np
import onnx

from models.formats.cases import Array, write_case
from models.networks.graph_builder import GraphBuilder


def small_network(batch: int | str = 1) -> onnx.ModelProto:
    generator = np.random.default_rng(0)
    builder = GraphBuilder()

    def weights(*shape: int) -> str:
        return builder.floats(generator.normal(0, np.prod(shape[1:]) ** -0.5, shape))

    x = builder.input("image", "float32", [batch, 4, 8, 8])
    x = builder.op(
        "Conv", x, weights(16, 4, 3, 3), weights(16), kernel_shape=[3, 3], strides=[2, 2]
    )
    x = builder.op("Flatten", builder.op("Relu", x))
    logits = builder.op("Gemm", x, weights(10, 144), weights(10), transB=1)
    outputs = {"logits": logits, "probabilities:0": builder.op("Softmax", logits)}
    return builder.finish("small", {name: (value, [batch, 10]) for name, value in outputs.items()})


def save_small_network(folder: Path, batch: int | str = 1) -> Path:
    onnx.save(small_network(batch), folder / "small.onnx")
    return folder / "small.onnx"


def images(seed: int, batch: int = 1) -> Array:
    return np.random.default_rng(seed).uniform(-1, 1, (batch, 4, 8, 8)).astype("float32")


def save_samples(folder: Path, *samples: Array) -> Path:
    for index, sample in enumerate(samples):
        write_case(folder, f"sample_{index}", [sample], [])
    return folder / "cases"
