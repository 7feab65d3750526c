"""Works out what each column that reaches a predictor can hold, and how exact it is."""

import math
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import TensorProto

from dlr_compile._onnx.classical.columns import joins_columns, width_of
from dlr_compile._onnx.classical.editing import Graph, attribute


@dataclass(frozen=True)
class Feature:
    # Bounds of its values. A column that may be missing has none.
    lowest: float = -math.inf
    highest: float = math.inf
    is_count: bool = False
    # Whether arithmetic made it, which an export rounds otherwise than scikit-learn.
    is_computed: bool = False
    # The magnitude of the constants that were added to it, in its own unit.
    shift: float = 0
    # What an imputer made of a missing cell.
    filler: float = math.nan

    def mapped(self, factor: float, term: float) -> "Feature":
        """The column times `factor`, plus `term`."""
        return Feature(
            self.lowest * factor + term if factor > 0 else -math.inf,
            self.highest * factor + term if factor > 0 else math.inf,
            is_computed=self.is_computed or (factor, term) != (1, 0),
            shift=self.shift * abs(factor) + abs(term),
            filler=self.filler * factor + term,
        )


_FLAG = Feature(0, 1)


def features_in(graph: Graph) -> dict[str, list[Feature]]:
    """The columns of each value that only skl2onnx's usual transformers lead to."""
    found = {it.name: [Feature()] * width for it in graph.inputs() if (width := width_of(it))}
    for node in graph.nodes():
        if features := _made_by(graph, node, found):
            found[node.output[0]] = features
    return found


def _made_by(graph: Graph, node: onnx.NodeProto, known: dict[str, list[Feature]]) -> list[Feature]:
    first = known.get(node.input[0], []) if node.input else []
    operand = graph.constant(node.input[1]) if len(node.input) == 2 else None
    numbers = [] if operand is None else np.ravel(operand).tolist()
    is_across = node.op_type == "ArrayFeatureExtractor" or attribute(node, "axis") in (1, -1)
    match node.op_type:
        case "OneHotEncoder" if len(first) == 1:
            return [_FLAG] * len(attribute(node, "cats_strings") or attribute(node, "cats_int64s"))
        case "TfIdfVectorizer" if attribute(node, "mode") == "TF":
            return [Feature(0, is_count=True)] * (max(attribute(node, "ngram_indexes")) + 1)
        case "Cast" if attribute(node, "to") == TensorProto.BOOL:
            return [_FLAG] * len(first)
        case "Cast" if attribute(node, "to") in (TensorProto.FLOAT, TensorProto.DOUBLE):
            return first
        case "Cast" | "LabelEncoder" | "Binarizer":
            return [Feature()] * len(first)
        case "Where":
            return [Feature()] * len(known.get(node.input[2], []))
        case "Identity":
            return first
        case "Reshape" if numbers == [-1, len(first)]:
            return first
        case "Concat" | "FeatureVectorizer" if joins_columns(node, known):
            return [feature for it in node.input for feature in known[it]]
        case "Gather" | "ArrayFeatureExtractor" if is_across:
            is_valid = all(-len(first) <= it < len(first) for it in numbers)
            return [first[it] for it in numbers] if is_valid else []
    return _computed_by(node, first, numbers)


def _computed_by(node: onnx.NodeProto, first: list[Feature], numbers: list[float]) -> list[Feature]:
    """`numbers` has the node's second operand, if that is a constant."""

    def paired(features: list[Feature], values: list[float]) -> list[tuple[Feature, float]]:
        each = values * len(features) if len(values) == 1 else values
        return [*zip(features, each, strict=True)] if len(each) == len(features) else []

    match node.op_type:
        case "Add":
            return [it.mapped(1, term) for it, term in paired(first, numbers)]
        case "Sub":
            return [it.mapped(1, -term) for it, term in paired(first, numbers)]
        case "Mul":
            return [it.mapped(factor, 0) for it, factor in paired(first, numbers)]
        case "Div" if all(numbers):
            return [it.mapped(1 / divisor, 0) for it, divisor in paired(first, numbers)]
        case "Scaler":
            offsets, scales = attribute(node, "offset", [0]), attribute(node, "scale", [1])
            centred = [it.mapped(1, -offset) for it, offset in paired(first, offsets)]
            return [it.mapped(scale, 0) for it, scale in paired(centred, scales)]
        case "Imputer":
            fillers = attribute(node, "imputed_value_floats", [math.nan])
            return [Feature(filler=filler) for _, filler in paired(first, fillers)]
        case "Log":
            return [Feature(0 if it.lowest >= 1 else -math.inf, is_computed=True) for it in first]
        case "Normalizer" if all(it.lowest >= 0 for it in first):
            return [Feature(0, 1, is_computed=True)] * len(first)
        case "Normalizer":
            return [Feature(is_computed=True)] * len(first)
    return []
