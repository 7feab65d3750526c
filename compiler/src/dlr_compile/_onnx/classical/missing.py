"""Finds the columns in which a model cannot take a missing value.

scikit-learn refuses a NaN there. Its export would give NaN scores, and beside them a label that
looks like any other.
"""

import math

import onnx

from dlr_compile._onnx.classical.columns import Column, origins_in
from dlr_compile._onnx.classical.editing import INTEGERS, Graph, attribute
from dlr_compile._onnx.classical.encoders import refuses_unknown
from dlr_compile._onnx.protos import nodes_inside

# The operators whose result has a NaN wherever an operand has one.
_PASS_IT_ON = (
    *("Abs", "Add", "Cast", "Concat", "Div", "Flatten", "Identity", "Mul", "Normalizer", "Pow"),
    *("FeatureVectorizer", "Log", "ReduceProd", "Reshape", "Scaler", "Sign", "Sub"),
    # These are taken to keep every column, unless they select from the inputs' own.
    *("ArrayFeatureExtractor", "Gather"),
)
# The operators in which one NaN spoils a whole row. `Scan` measures distances to neighbours.
_NEED_NUMBERS = (
    *("CDist", "Gemm", "LinearClassifier", "LinearRegressor", "MatMul", "ReduceSum"),
    *("ReduceSumSquare", "SVMClassifier", "SVMRegressor", "Scan"),
)


def required_columns(graph: Graph) -> set[Column]:
    """A column is left out if the graph is too involved to tell, or if it looks for NaN there."""
    origins = origins_in(graph, passes_imputers=False)
    reached = {name: frozenset(columns) for name, columns in origins.items()}
    required: set[Column] = set()
    tested: set[Column] = set()
    for node in graph.nodes():
        columns = frozenset[Column]().union(*(reached.get(it, ()) for it in node.input))
        if any(it.op_type == "IsNaN" for it in (node, *nodes_inside(node, graph.model))):
            tested |= columns
        elif _needs_numbers(graph, node):
            required |= columns
        elif _may_give_nan(node):
            reached.setdefault(node.output[0], columns)
        elif node.op_type == "Imputer" and node.input[0] not in origins:
            tested |= columns
    return required - tested


def _needs_numbers(graph: Graph, node: onnx.NodeProto) -> bool:
    if node.op_type in ("TreeEnsembleClassifier", "TreeEnsembleRegressor"):
        # skl2onnx drops the side to which scikit-learn's own trees send a missing value. The
        # histogram trees keep theirs, and XGBoost's compare in another way.
        has_sides = any(attribute(node, "nodes_missing_value_tracks_true", []))
        is_own = graph.is_from_scikit_learn and "BRANCH_LEQ" in attribute(node, "nodes_modes", [])
        return is_own and not has_sides
    if node.op_type == "Binarizer":
        return graph.is_from_scikit_learn
    if node.op_type == "LabelEncoder":
        keys = attribute(node, "keys_floats", [math.nan])
        return refuses_unknown(graph, node) and not any(map(math.isnan, keys))
    if node.op_type == "Cast":
        return attribute(node, "to") in INTEGERS
    return node.op_type in _NEED_NUMBERS


def _may_give_nan(node: onnx.NodeProto) -> bool:
    if node.op_type == "Imputer":
        return not math.isnan(attribute(node, "replaced_value_float", 0))
    if node.op_type == "LabelEncoder":
        values = [*attribute(node, "values_floats", []), attribute(node, "default_float", 0)]
        return any(map(math.isnan, values))
    return node.op_type in _PASS_IT_ON
