"""Turns an ONNX model into a Relay module whose weights are constants."""

from dataclasses import dataclass

import onnx
import tvm
from tvm import relay
from tvm.relay.op import _tensor, op

from models.compiler.constant_folding import quick_constant_folding
from models.networks.dimensions import input_specs
from models.progress import step

# Transformers with a dynamic length need this shape function, which TVM 0.19 lacks.
op.register_shape_func("erf", False, _tensor.elemwise_shape_func)


@dataclass(frozen=True)
class Network:
    module: tvm.IRModule
    output_names: list[str]


def import_onnx(model: onnx.ModelProto) -> Network:
    shapes = {
        spec.name: [relay.Any() if size is None else size for size in spec.shape]
        for spec in input_specs(model)
    }
    with step("importing the ONNX graph"), quick_constant_folding():
        module, _ = relay.frontend.from_onnx(model, shapes, freeze_params=True)
    return Network(module, [output.name for output in model.graph.output])
