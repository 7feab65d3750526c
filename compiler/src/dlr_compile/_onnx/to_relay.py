"""Turns an ONNX model into a Relay module whose weights are constants."""

import onnx

from dlr_compile._backend.constant_folding import quick_constant_folding
from dlr_compile._backend.network import Network
from dlr_compile._onnx.dimensions import input_specs
from dlr_compile._progress import step
from dlr_compile._tvm import relay

# Transformers with a dynamic length need this shape function, which TVM 0.19 lacks.
relay.op.op.register_shape_func("erf", False, relay.op._tensor.elemwise_shape_func)


def import_onnx(model: onnx.ModelProto) -> Network:
    shapes = {
        spec.name: [relay.Any() if size is None else size for size in spec.shape]
        for spec in input_specs(model)
    }
    with step("importing the ONNX graph"), quick_constant_folding():
        module, _ = relay.frontend.from_onnx(model, shapes, freeze_params=True)
    return Network(module, [output.name for output in model.graph.output])
