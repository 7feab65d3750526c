"""Translates the convolutional layers of an NHWC TensorFlow graph into NCHW ONNX."""

from dataclasses import dataclass

from models.networks.graph_builder import GraphBuilder
from models.networks.tfjs import Node, TfjsGraph

_ELEMENTWISE = {"Add": "Add", "AddN": "Add", "BiasAdd": "Add", "Mul": "Mul"}


@dataclass(frozen=True)
class FeatureMap:
    value: str
    side: int  # height and width


class LayerTranslator:
    def __init__(
        self, source: TfjsGraph, builder: GraphBuilder, first_node: str, image: FeatureMap
    ) -> None:
        self._source = source
        self._builder = builder
        self._translated = {first_node: image}

    def translate(self, name: str) -> FeatureMap:
        if name not in self._translated:
            self._translated[name] = self._layer(self._source.nodes[name])
        return self._translated[name]

    def _layer(self, node: Node) -> FeatureMap:
        builder = self._builder
        weights = self._source.weights
        kind = node["op"]
        # Some additions and multiplications name their constant first.
        first, *others = sorted(node["input"], key=lambda name: name in weights)
        x = self.translate(first)
        if kind in ("Conv2D", "DepthwiseConv2dNative"):
            return self._convolution(node, x, others[0])
        if kind == "Relu6":
            value = builder.op("Clip", x.value, builder.floats(0), builder.floats(6))
        elif kind == "FusedBatchNorm":
            statistics = (builder.floats(weights[name]) for name in others)
            epsilon = node["attr"]["epsilon"]["f"]
            value = builder.op("BatchNormalization", x.value, *statistics, epsilon=epsilon)
        else:
            value = builder.op(_ELEMENTWISE[kind], x.value, self._operand(others[0]))
        return FeatureMap(value, x.side)

    def _operand(self, name: str) -> str:
        if name in self._source.weights:
            return self._builder.floats(self._source.weights[name].reshape(1, -1, 1, 1))
        return self.translate(name).value

    def _convolution(self, node: Node, x: FeatureMap, kernel_name: str) -> FeatureMap:
        kernel = self._source.weights[kernel_name]
        kernel_side, _, input_channels, _ = kernel.shape
        is_depthwise = node["op"] == "DepthwiseConv2dNative"
        stride = int(node["attr"]["strides"]["list"]["i"][1])
        # SAME padding is worked out here, because TVM 0.19 cannot fold `auto_pad` with LLVM 21.
        side = -(-x.side // stride)
        padding = max((side - 1) * stride + kernel_side - x.side, 0)
        before = padding // 2
        after = padding - padding // 2
        value = self._builder.op(
            "Conv",
            x.value,
            self._builder.floats(kernel.transpose((2, 3, 0, 1) if is_depthwise else (3, 2, 0, 1))),
            kernel_shape=[kernel_side] * 2,
            strides=[stride] * 2,
            pads=[before, before, after, after],
            group=input_channels if is_depthwise else 1,
        )
        return FeatureMap(value, side)
