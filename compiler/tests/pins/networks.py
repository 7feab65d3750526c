"""Small models that between them reach every rule. They are only planned, and never run."""

import numpy as np

from compiler.tests.harness import floats, ints, parsed_model
from dlr_compile import Frames
from dlr_compile._onnx.framing import fittings_for, with_frames


def _bytes(*shape):
    return (127 * floats(*shape)).astype("int8")


def convolutions():
    nodes = """
    stem = Conv <strides = [2, 2], pads = [1, 1, 1, 1]> (image, stem_w)
    active = Relu (stem)
    chained = Conv <group = 16, pads = [1, 1, 1, 1]> (active, depthwise_w)
    widened = Conv (chained, pointwise_w)
    pooled = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (widened)
    few_weights = Conv <pads = [1, 1, 1, 1]> (pooled, few_w)
    residual = Add (few_weights, pooled)
    strided = Conv <strides = [2, 2], pads = [1, 1, 1, 1]> (residual, strided_w)
    many_weights = Conv <pads = [1, 1, 1, 1]> (strided, many_w)
    depthwise = Conv <group = 128, pads = [1, 1, 1, 1]> (many_weights, wide_depthwise_w)
    tiny = AveragePool <kernel_shape = [7, 7], strides = [7, 7]> (depthwise)
    mostly_padding = Conv <pads = [1, 1, 1, 1]> (tiny, many_w)
    transposed = ConvTranspose <strides = [2, 2]> (mostly_padding, transposed_w)
    resized = Resize <mode = "linear"> (transposed, , scales)
    y = Conv (resized, filters)
    gated = Mul (resized, gates)
    projected = Conv (gated, projection_w)
    """
    shapes = {
        "stem_w": (16, 3, 3, 3),
        "depthwise_w": (16, 1, 3, 3),
        "pointwise_w": (32, 16, 1, 1),
        "few_w": (32, 32, 3, 3),
        "strided_w": (128, 32, 3, 3),
        "many_w": (128, 128, 3, 3),
        "wide_depthwise_w": (128, 1, 3, 3),
        "projection_w": (4, 16, 1, 1),
        "transposed_w": (128, 16, 2, 2),
    }
    weights = {name: floats(*shape) for name, shape in shapes.items()}
    weights["scales"] = np.float32([1, 1, 2, 2])
    inputs = "float[1, 3, 112, 112] image, float[4, 16, 3, 3] filters, float[1, 16, 1, 1] gates"
    return parsed_model(inputs, nodes, "y, projected", weights)


def sequences():
    nodes = """
    embedded = Gather (table, ids)
    normal = LayerNormalization (embedded, gain)
    queries = MatMul (normal, square_w)
    keys = Transpose <perm = [0, 2, 1]> (normal)
    scores = MatMul (queries, keys)
    shares = Softmax (scores)
    mixed = MatMul (shares, normal)
    steps = Transpose <perm = [1, 0, 2]> (mixed)
    states, last = LSTM <hidden_size = 16> (steps, input_w, recurrent_w)
    logits = MatMul (last, classes_w)
    y = ArgMax <axis = -1> (logits)
    score = MatMul (mixed, column_w)
    """
    shapes = {
        "table": (100, 32),
        "gain": (32,),
        "square_w": (32, 32),
        "input_w": (1, 64, 32),
        "recurrent_w": (1, 64, 16),
        "classes_w": (16, 100),
        "column_w": (32, 1),
    }
    weights = {name: floats(*shape) for name, shape in shapes.items()}
    return parsed_model("int64[1, tokens] ids", nodes, "y, score", weights)


def quantised():
    nodes = """
    square = QLinearConv <pads = [1, 1, 1, 1]> (image, step, zero, square_w, step, none, step, zero)
    depthwise = QLinearConv <group = 64> (square, step, zero, each_w, step, none, step, zero)
    pointwise = QLinearConv (depthwise, step, zero, pointwise_w, step, none, step, zero)
    pooled = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (pointwise)
    real = DequantizeLinear (pooled, step, zero)
    gate = Sigmoid (real)
    y = QuantizeLinear (gate, step, zero)
    bytes, scale, offset = DynamicQuantizeLinear (rows)
    sums = MatMulInteger (bytes, dense_w, offset)
    turned = Transpose (bytes)
    squares = MatMulInteger (bytes, turned, offset, offset)
    codes = QuantizeLinear (rows, step, zero)
    """
    weights = {
        "step": np.float32(0.02),
        "zero": np.uint8(128),
        "none": np.int8(0),
        "square_w": _bytes(64, 64, 3, 3),
        "each_w": _bytes(64, 1, 3, 3),
        "pointwise_w": _bytes(16, 64, 1, 1),
        "dense_w": _bytes(64, 48),
    }
    return parsed_model(
        "uint8[1, 64, 20, 20] image, float[n, 64] rows", nodes, "y, sums, squares, codes", weights
    )


def detections():
    """Beside suppression, it has nodes that no rule covers and nodes that every rule declines."""
    nodes = """
    y = NonMaxSuppression (boxes, scores, most)
    best, places = TopK (scores, most)
    doubles = Cast <to = 11> (best)
    product = MatMul (doubles, double_w)
    wider = MatMul (product, wide_w)
    """
    weights = {"most": ints(5), "double_w": floats(5, 3, dtype="float64")}
    weights["wide_w"] = floats(3, 8, dtype="float64")
    inputs = "float[1, 50, 4] boxes, float[1, 2, 50] scores"
    return parsed_model(inputs, nodes, "y, wider", weights)


def packed_weights():
    nodes = """
    table = DequantizeLinear <axis = 1, block_size = 32> (table_w, scales)
    rows = Gather (table, ids)
    more = com.microsoft.GatherBlockQuantized <block_size = 32> (packed_w, ids, scales)
    x = Add (rows, more)
    y = com.microsoft.MatMulNBits <K = 64, N = 40, block_size = 32, accuracy_level = 4> (x, dense_w, scales)
    z = Gemm <transB = 1> (x, table)
    """  # noqa: E501
    packed = _bytes(40, 32).view("uint8")
    weights = {
        "table_w": _bytes(40, 64),
        "packed_w": packed,
        "dense_w": packed.reshape(40, 2, 16),
        "scales": floats(40, 2),
    }
    model = parsed_model("int64[tokens] ids", nodes, "y, z", weights)
    model.opset_import[0].version = 21
    model.opset_import.add(domain="com.microsoft", version=1)
    return model


def halves():
    """It is planned in the precision `half`."""
    nodes = """
    features = Conv (image, pointwise_w)
    y = MatMul (features, dense_w)
    """
    weights = {"pointwise_w": floats(48, 32, 1, 1), "dense_w": floats(24, 64)}
    return parsed_model("float[1, 32, 7, 24] image", nodes, weights=weights)


def frames():
    model = parsed_model("float[1, 64, 64, 3] image", "y = Identity (image)")
    options = Frames("nv12", fit="letterbox", std=255)
    return with_frames(model, fittings_for(model, {"image": options}))


NETWORKS = (convolutions, sequences, quantised, detections, packed_weights, halves, frames)
