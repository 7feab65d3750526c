"""However many threads share a kernel's tasks, every bit of its result stays the same."""

import numpy as np

from compiler.tests import dlr_runtime
from compiler.tests.harness import assert_close, compile_into, floats, on_onnxruntime, parsed_model

NODES = """
    stem = Conv <strides = [2, 2], pads = [1, 1, 1, 1]> (image, stem_w)
    chained = Conv <group = 16, pads = [1, 1, 1, 1]> (stem, depthwise_w)
    few_weights = Conv <pads = [1, 1, 1, 1]> (features, few_w)
    many_weights = Conv <pads = [1, 1, 1, 1]> (few_weights, many_w)
    dense = MatMul (rows, dense_w)
    bytes, scale, zero = DynamicQuantizeLinear (rows)
    sums = MatMulInteger (bytes, integer_w, zero)
"""


def test_any_number_of_threads_gives_the_same_bits(tmp_path, monkeypatch):
    shapes = {"stem_w": (16, 3, 3, 3), "depthwise_w": (16, 1, 3, 3), "few_w": (96, 16, 3, 3)}
    shapes |= {"many_w": (96, 96, 3, 3), "dense_w": (700, 20)}
    weights = {name: floats(*shape) / 16 for name, shape in shapes.items()}
    weights["integer_w"] = (63 * floats(700, 20)).astype("int8")
    inputs = "float[2, 3, 90, 70] image, float[1, 16, 20, 20] features, float[n, 700] rows"
    model = parsed_model(inputs, NODES, "chained, many_weights, dense, scale, sums", weights)
    kernels = " ".join(compile_into(tmp_path, model))
    assert all(it in kernels for it in ("conv_chain", "winograd_matmul", "min_max_pieces"))
    given = {"image": floats(2, 3, 90, 70), "features": floats(1, 16, 20, 20)}
    given["rows"] = floats(61, 700)
    results = []
    # Seventy threads ask for more runs than can be claimed.
    for threads in (1, 2, 5, 16, 70):
        monkeypatch.setattr(dlr_runtime, "_THREADS", threads)
        results.append(dlr_runtime.Model(tmp_path)(given))
    assert_close(results[0], on_onnxruntime(model)(given))
    for found in results[1:]:
        for ours, first in zip(found, results[0], strict=True):
            np.testing.assert_array_equal(ours, first)
