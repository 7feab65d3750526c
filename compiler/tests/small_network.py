"""A classifier that compiles in seconds and has a layer of each kind that recipes change."""

from pathlib import Path

import numpy as np
import onnx
import onnx.parser

from dlr_compile._formats.cases import Array, write_case

_TEXT = """
<ir_version: 8, opset_import: ["" : 13]>
small (float[BATCH, 4, 8, 8] image)
    => (float[BATCH, 10] logits, float[BATCH, 10] "probabilities:0") {
    convolved = Conv <kernel_shape = [3, 3], strides = [2, 2]> (image, filters, filter_biases)
    active = Relu (convolved)
    features = Flatten (active)
    logits = Gemm <transB = 1> (features, weights, biases)
    "probabilities:0" = Softmax (logits)
}
"""
_WEIGHT_SHAPES = {
    "filters": (16, 4, 3, 3),
    "filter_biases": (16,),
    "weights": (10, 144),
    "biases": (10,),
}


def small_network(batch: int | str = 1) -> onnx.ModelProto:
    model = onnx.parser.parse_model(_TEXT.replace("BATCH", str(batch)))
    generator = np.random.default_rng(0)
    for name, shape in _WEIGHT_SHAPES.items():
        values = generator.normal(0, np.prod(shape[1:]) ** -0.5, shape).astype("float32")
        model.graph.initializer.append(onnx.numpy_helper.from_array(values, name))
    return model


def save_small_network(folder: Path, batch: int | str = 1) -> Path:
    onnx.save(small_network(batch), folder / "small.onnx")
    return folder / "small.onnx"


def images(seed: int, batch: int = 1) -> Array:
    return np.random.default_rng(seed).uniform(-1, 1, (batch, 4, 8, 8)).astype("float32")


def save_samples(folder: Path, *samples: Array) -> Path:
    for index, sample in enumerate(samples):
        write_case(folder, f"sample_{index}", [sample], [])
    return folder / "cases"
