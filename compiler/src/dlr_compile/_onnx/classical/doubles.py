"""Replaces the operators that onnxruntime lacks for float64, so that it can check the model.

skl2onnx exports a data frame's columns of floats as float64, and writes those operators anyway.
"""

import logging
import math

import numpy as np
import onnx
from onnx import TensorProto

from dlr_compile._onnx.classical.editing import Graph, attribute, replace_operator

_LOG = logging.getLogger("dlr_compile")


def replace_operators_on_doubles(graph: Graph) -> None:
    """Takes a tidy graph, and leaves one."""
    if all(it.type.tensor_type.elem_type != TensorProto.DOUBLE for it in graph.inputs()):
        return
    doubles = _doubles_in(graph.model)
    for node in graph.nodes("Imputer"):
        if node.input[0] in doubles:
            _spell_out_imputer(graph, node)
    for node in graph.nodes("SVMRegressor"):
        # All its attributes are float32, and so is its result.
        narrow = graph.new_name(f"{node.input[0]}_float32")
        node.input[0] = graph.add_node("Cast", node.input, narrow, to=TensorProto.FLOAT)
    graph.tidy()


def _doubles_in(model: onnx.ModelProto) -> set[str]:
    try:
        typed = onnx.shape_inference.infer_shapes(model).graph
    except Exception:  # onnx's errors have no common base, and the converter will name the fault
        _LOG.debug("the types cannot be inferred", exc_info=True)
        return set()
    values = (*typed.input, *typed.value_info, *typed.output)
    return {it.name for it in values if it.type.tensor_type.elem_type == TensorProto.DOUBLE}


def _spell_out_imputer(graph: Graph, node: onnx.NodeProto) -> None:
    values = attribute(node, "imputed_value_floats")
    if values and math.isnan(attribute(node, "replaced_value_float", 0)):
        x = node.input[0]
        is_missing = graph.add_node("IsNaN", [x], graph.new_name(f"{x}_is_missing"))
        filler = graph.add_constant(f"{x}_filler", np.array(values, "float64"))
        replace_operator(node, "Where", [is_missing, filler, x])
