"""SSDLite-MobileNetV2 with the signature of a TensorFlow detection model.

The TensorFlow.js graph has no usable pre- or post-processing, so those are written out here.
"""

import numpy as np
import onnx

from models.formats.cases import Array
from models.networks.graph_builder import GraphBuilder
from models.networks.tensorflow_layers import FeatureMap, LayerTranslator
from models.networks.tfjs import TfjsGraph

IMAGE_SIDE = 512
_NETWORK_SIDE = 300
_FEATURE_MAPS = 6
_CLASSES = 91  # class 0 is the background
_MOST_DETECTIONS = 100
_SCORE_THRESHOLD, _OVERLAP_THRESHOLD = 0.3, 0.6
_BOX_SCALES = [0.1, 0.1, 0.2, 0.2]
_FLOAT = onnx.TensorProto.FLOAT


def ssd_mobilenet(source: TfjsGraph) -> onnx.ModelProto:
    g = GraphBuilder()
    layers = LayerTranslator(source, g, "Preprocessor/sub", _preprocessed(g))
    anchors = source.weights["Postprocessor/ExpandDims"]
    boxes = _decoded_boxes(g, _head(g, layers, "BoxEncodingPredictor", 4), anchors)
    logits = _columns(g, _head(g, layers, "ClassPredictor", _CLASSES), 1, _CLASSES)
    scores = g.op("Transpose", g.op("Sigmoid", logits), perm=[0, 2, 1])
    results = _best_detections(g, boxes, scores, anchor_count=anchors.shape[1])
    outputs = {
        name: (g.op("Reshape", value, g.ints(shape)), shape)
        for name, (value, shape) in results.items()
    }
    return g.finish("ssd_mobilenet", outputs)


def _preprocessed(g: GraphBuilder) -> FeatureMap:
    pixels = g.input("image_tensor", "uint8", [1, IMAGE_SIDE, IMAGE_SIDE, 3])
    planes = g.op("Transpose", g.op("Cast", pixels, to=_FLOAT), perm=[0, 3, 1, 2])
    size = g.ints([1, 3, _NETWORK_SIDE, _NETWORK_SIDE])
    resized = g.op(
        "Resize", planes, "", "", size, mode="linear", coordinate_transformation_mode="asymmetric"
    )
    centred = g.op("Sub", g.op("Mul", resized, g.floats(2 / 255)), g.floats(1))
    return FeatureMap(centred, _NETWORK_SIDE)


def _head(g: GraphBuilder, layers: LayerTranslator, predictor: str, width: int) -> str:
    """One row of `width` predictions for each anchor."""
    rows = []
    for index in range(_FEATURE_MAPS):
        planes = layers.translate(f"BoxPredictor_{index}/{predictor}/BiasAdd").value
        pixels = g.op("Transpose", planes, perm=[0, 2, 3, 1])
        rows.append(g.op("Reshape", pixels, g.ints([1, -1, width])))
    return g.op("Concat", *rows, axis=1)


def _decoded_boxes(g: GraphBuilder, encodings: str, anchors: Array) -> str:
    """Corners as fractions of the image: top, left, bottom, right."""
    anchor_size = anchors[..., 2:] - anchors[..., :2]
    anchor_centre = anchors[..., :2] + anchor_size / 2
    deltas = g.op("Mul", encodings, g.floats(_BOX_SCALES))
    shift = g.op("Mul", _columns(g, deltas, 0, 2), g.floats(anchor_size))
    centre = g.op("Add", shift, g.floats(anchor_centre))
    radius = g.op("Mul", g.op("Exp", _columns(g, deltas, 2, 4)), g.floats(anchor_size / 2))
    corners = g.op("Concat", g.op("Sub", centre, radius), g.op("Add", centre, radius), axis=2)
    return g.op("Clip", corners, g.floats(0), g.floats(1))


def _best_detections(
    g: GraphBuilder, boxes: str, scores: str, anchor_count: int
) -> dict[str, tuple[str, list[int]]]:
    limit = g.ints([_MOST_DETECTIONS])
    thresholds = g.floats([_OVERLAP_THRESHOLD]), g.floats([_SCORE_THRESHOLD])
    kept = g.op("NonMaxSuppression", boxes, scores, limit, *thresholds)
    class_ids, anchor_ids = (g.op("Gather", kept, g.ints(column), axis=1) for column in (1, 2))
    score_ids = g.op("Add", g.op("Mul", class_ids, g.ints(anchor_count)), anchor_ids)
    kept_scores = g.op("Gather", g.op("Reshape", scores, g.ints([-1])), score_ids)
    kept_boxes = g.op("Gather", g.op("Reshape", boxes, g.ints([-1, 4])), anchor_ids)
    kept_classes = g.op("Add", g.op("Cast", class_ids, to=_FLOAT), g.floats(1))

    best_scores, order = g.op_with_outputs(2, "TopK", _padded(g, kept_scores), limit)
    is_found = g.op("Cast", g.op("Greater", best_scores, g.floats(0)), to=_FLOAT)
    row = [1, _MOST_DETECTIONS]
    return {
        "detection_classes:0": (g.op("Gather", _padded(g, kept_classes), order), row),
        "num_detections:0": (g.op("ReduceSum", is_found), [1]),
        "detection_boxes:0": (g.op("Gather", _padded(g, kept_boxes, 4), order), [*row, 4]),
        "detection_scores:0": (best_scores, row),
    }


def _columns(g: GraphBuilder, rows: str, start: int, end: int) -> str:
    return g.op("Slice", rows, g.ints([start]), g.ints([end]), g.ints([2]))


def _padded(g: GraphBuilder, rows: str, *row_shape: int) -> str:
    """Followed by enough rows of zeros to fill the outputs when little was found."""
    return g.op("Concat", rows, g.floats(np.zeros((_MOST_DETECTIONS, *row_shape))), axis=0)
