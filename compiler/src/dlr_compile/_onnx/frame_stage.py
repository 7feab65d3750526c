"""Computes the nodes that fit frames, which onnxruntime does not know, before it runs a model."""

from collections.abc import Mapping
from typing import Any

import onnx
from onnx import helper

from dlr_compile._dtypes import numpy_dtype
from dlr_compile._frames.fitting import ATTRIBUTE, DOMAIN, OPERATOR, Fitting
from dlr_compile._frames.reference import fit_frames


class FrameStage:
    """Splits a model into those nodes, which read only its inputs, and the `rest`."""

    def __init__(self, model: onnx.ModelProto) -> None:
        self._nodes = [
            (node, Fitting.from_json(helper.get_node_attr_value(node, ATTRIBUTE)))
            for node in model.graph.node
            if _fits_frames(node)
        ]
        # The nodes' results, which are further inputs of the rest.
        self.results = {name for node, _ in self._nodes for name in node.output}
        self.rest = self._without_nodes(model) if self._nodes else model

    def _without_nodes(self, model: onnx.ModelProto) -> onnx.ModelProto:
        rest = onnx.ModelProto()
        rest.CopyFrom(model)
        del rest.graph.node[:]
        rest.graph.node.extend(it for it in model.graph.node if not _fits_frames(it))
        for node, fitting in self._nodes:
            for name, dtype in zip(node.output, (fitting.dtype, "float32"), strict=True):
                kind = helper.np_dtype_to_tensor_dtype(numpy_dtype(dtype))
                rest.graph.input.append(helper.make_tensor_value_info(name, kind, None))
        return rest

    def completed(self, feeds: Mapping[str, Any]) -> dict[str, Any]:
        """The feeds of the rest, given those of the model."""
        values = dict(feeds)
        for node, fitting in self._nodes:
            results = fit_frames(fitting, *(feeds[name] for name in node.input))
            values.update(zip(node.output, results, strict=True))
        return values


def _fits_frames(node: onnx.NodeProto) -> bool:
    return (node.domain, node.op_type) == (DOMAIN, OPERATOR)
