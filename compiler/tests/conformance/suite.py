"""Which of ONNX's operator tests count, in which forms, and how one is judged."""

import warnings
from dataclasses import dataclass
from enum import Enum
from functools import cache

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.backend.test.loader import load_model_tests

from compiler.tests.harness import RunError, assert_close, compiled, on_onnxruntime
from dlr_compile import _dtypes
from dlr_compile._errors import CompileError
from dlr_compile._operators.call import dtype_name
from dlr_compile._operators.table import converters

# The inputs that stand for an attribute, and that a real model has as constants.
CONSTANT_INPUTS = {"axes", "axis", "training_mode"}


class Verdict(Enum):
    RIGHT = "right"
    REFUSED = "refused"
    WRONG = "wrong"
    NOT_COUNTED = "not counted"


@dataclass
class Case:
    name: str
    model: onnx.ModelProto
    inputs: dict
    outputs: list
    rtol: float
    atol: float

    @property
    def operator(self):
        """The operator under test. An expanded test spells out its function."""
        nodes = self.model.graph.node
        return nodes[0].op_type if len(nodes) == 1 else "Several nodes"


@cache
def cases():
    """The inference tests on tensors of the types that dlr has."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        tests = load_model_tests(kind="node")
    return {test.name: _case(test) for test in tests if _is_in_scope(test)}


def _schemas():
    return [it for it in onnx.defs.get_all_schemas() if "training" not in it.domain]


def supported_operators():
    """The domain and name of each operator with a converter, or with a body in terms of others."""
    with_body = [it for it in _schemas() if it.has_function or it.has_context_dependent_function]
    # Our own domain has only what the compiler itself inserts.
    converted = (it for it in converters() if it[0] != "dlr")
    return {*converted, *((it.domain, it.name) for it in with_body)}


def refused_operators():
    """The domain and name of each of ONNX's other operators for inference."""
    return {(it.domain, it.name) for it in _schemas()} - supported_operators()


def _is_in_scope(test):
    graph = test.model.graph
    kinds = [value.type.tensor_type.elem_type for value in (*graph.input, *graph.output)]
    trains = "training" in test.name or any("training" in it.domain for it in graph.node)
    return not trains and all(kind and dtype_name(kind) in _dtypes.ALL for kind in kinds)


def _array(value):
    return (
        numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)
    )


def _case(test):
    model = test.model
    given, outputs = test.data_sets[0]
    inputs = {it.name: _array(value) for it, value in zip(model.graph.input, given, strict=True)}
    for name in _attribute_inputs(model) & inputs.keys():
        model.graph.initializer.append(numpy_helper.from_array(inputs.pop(name), name))
        model.graph.input.remove(next(it for it in model.graph.input if it.name == name))
    return Case(test.name, model, inputs, [*map(_array, outputs)], test.rtol, test.atol)


def _attribute_inputs(model):
    names = set()
    for node in model.graph.node:
        if onnx.defs.has(node.op_type, node.domain):
            formal = onnx.defs.get_schema(node.op_type, node.domain).inputs
            pairs = zip(node.input, formal, strict=False)
            names |= {name for name, parameter in pairs if parameter.name in CONSTANT_INPUTS}
    return names


def with_open_dimensions(case):
    """Each dimension of each input of rank 2 or more gets a name of its own."""
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    for number, value in enumerate(model.graph.input):
        dimensions = value.type.tensor_type.shape.dim
        for axis, dimension in enumerate(dimensions if len(dimensions) > 1 else ()):
            dimension.dim_param = f"size_{number}_{axis}"
    return model


def judge(case, model=None):
    """A verdict and its reason. A test counts if onnxruntime passes it."""
    try:
        assert_close(on_onnxruntime(case.model)(case.inputs), case.outputs, case.rtol, case.atol)
    except Exception as error:  # onnxruntime's errors have no common base
        return Verdict.NOT_COUNTED, str(error)
    return judge_alone(case, model)


def judge_alone(case, model=None):
    try:
        run = compiled(model or case.model)
    except CompileError as error:
        return Verdict.REFUSED, str(error)
    try:
        assert_close(run(case.inputs), case.outputs, case.rtol, case.atol)
    except (AssertionError, RunError) as error:
        return Verdict.WRONG, str(error)
    return Verdict.RIGHT, ""
