"""The generated kernels against onnxruntime and numpy, on shapes that leave ragged edges."""

import math
import os
import re
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar
from unittest import mock

import numpy as np
import onnx
import pytest
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from dlr_compile import _schedules as schedules
from dlr_compile._no_telemetry import import_onnxruntime
from dlr_compile._tvm import graph_executor, relay, tvm

TARGET = "llvm -mtriple=x86_64-linux-gnu -mcpu=x86-64-v3"
Array = NDArray[Any]
Result = TypeVar("Result")


def on_two_threads(work: Callable[[], Result]) -> Result:
    """TVM would take one thread on two cores, which hides races. Each caller has its own pool."""
    environment = {"TVM_NUM_THREADS": "2", "TVM_BIND_THREADS": "0"}
    with mock.patch.dict(os.environ, environment), ThreadPoolExecutor(1) as caller:
        assert caller.submit(tvm.runtime.num_threads).result() == 2
        return caller.submit(work).result()


def run(
    module: tvm.IRModule, inputs: dict[str, Array], *, rewritten: bool = True
) -> tuple[list[Array], set[str]]:
    """The outputs, and the kinds of generated kernel that computed them."""
    if rewritten:
        module = schedules.rewrite(module, TARGET)
    with tvm.transform.PassContext(opt_level=3), schedules.build_context(TARGET):
        executable = relay.vm.compile(module, TARGET)
    machine = tvm.runtime.vm.VirtualMachine(executable, tvm.cpu(), memory_cfg="naive")
    result = on_two_threads(lambda: machine.run(**inputs))
    outputs = [result] if isinstance(result, tvm.nd.NDArray) else list(result)
    kinds = set(re.findall(r"dlr\.(\w+)\(", module.astext(show_meta_data=False)))
    return [output.numpy() for output in outputs], kinds


class Network:
    """An ONNX graph with random inputs and weights."""

    def __init__(self) -> None:
        self.random = np.random.default_rng(0)
        self.inputs: dict[str, Array] = {}
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []

    def feed(self, array: Array) -> str:
        name = f"x{len(self.inputs)}"
        self.inputs[name] = array
        return name

    def input(self, *shape: int) -> str:
        return self.feed(self.random.standard_normal(shape, np.float32))

    def constant(self, value: object, dtype: str = "float32") -> str:
        name = f"c{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(np.array(value, dtype), name))
        return name

    def integers(self, *values: int) -> str:
        return self.constant(values, "int64")

    def weights(self, *shape: int, fan_in: int = 1) -> str:
        return self.constant(self.random.standard_normal(shape) / math.sqrt(fan_in))

    def op(self, kind: str, *inputs: str, **attributes: Any) -> str:
        name = f"t{len(self._nodes)}"
        self._nodes.append(helper.make_node(kind, inputs, [name], **attributes))
        return name

    def conv(self, x: str, shape: Sequence[int], **attributes: object) -> str:
        weights = self.weights(*shape, fan_in=math.prod(shape[1:]))
        return self.op("Conv", x, weights, self.weights(shape[0]), **attributes)

    def model(self, outputs: Sequence[str]) -> onnx.ModelProto:
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in self.inputs.items()
        ]
        results = [helper.make_empty_tensor_value_info(name) for name in outputs]
        graph = helper.make_graph(self._nodes, "test", inputs, results, self._constants)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
        return onnx.shape_inference.infer_shapes(model)

    def module(self, outputs: Sequence[str], **shapes: Sequence[object]) -> tvm.IRModule:
        return relay.frontend.from_onnx(self.model(outputs), shapes, freeze_params=True)[0]

    def expected(self, outputs: Sequence[str]) -> list[Array]:
        session = import_onnxruntime().InferenceSession(self.model(outputs).SerializeToString())
        return list(session.run(None, self.inputs))

    def check(self, *outputs: str, **shapes: Sequence[object]) -> set[str]:
        actual, kinds = run(self.module(outputs, **shapes), self.inputs)
        for index, (ours, theirs) in enumerate(zip(actual, self.expected(outputs), strict=True)):
            assert ours.shape == theirs.shape
            np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-4, err_msg=f"output {index}")
        return kinds


@pytest.fixture
def net() -> Network:
    return Network()


def test_dense_convolutions(net: Network) -> None:
    kinds = net.check(
        net.conv(net.input(2, 3, 17, 11), (19, 3, 3, 3), strides=[2, 1], pads=[0, 1, 2, 3]),
        net.conv(net.input(1, 5, 9, 14), (49, 5, 2, 5), dilations=[3, 2], pads=[1, 0, 0, 4]),
        net.conv(net.input(1, 7, 13, 13), (1, 7, 1, 1), strides=[3, 2]),
        net.conv(net.input(1, 9, 1, 1), (5, 9, 3, 3), pads=[1, 1, 1, 1]),
        # Several blocks of rows, and weights large enough to prefetch.
        net.conv(net.input(1, 701, 13, 11), (91, 701, 1, 1)),
    )
    assert "conv2d" in kinds


def test_grouped_convolutions(net: Network) -> None:
    wide = net.conv(net.input(2, 6, 8, 7), (15, 2, 3, 3), group=3, pads=[1, 1, 1, 1])
    multiplied = net.conv(net.input(1, 3, 6, 7), (24, 1, 3, 2), group=3)
    narrow = net.conv(net.input(1, 4, 6, 7), (8, 1, 3, 3), group=4)
    assert "conv2d" in net.check(net.op("Mul", wide, net.input(2, 15, 1, 7)), multiplied, narrow)


def test_depthwise_convolutions(net: Network) -> None:
    kinds = net.check(
        net.conv(net.input(2, 13, 7, 35), (13, 1, 3, 3), group=13, pads=[1, 1, 1, 1]),
        net.conv(net.input(1, 8, 12, 9), (8, 1, 5, 4), group=8, strides=[2, 3], pads=[2, 0, 1, 3]),
        # Some of these windows hold nothing but padding.
        net.conv(net.input(1, 3, 4, 5), (3, 1, 2, 2), group=3, dilations=[2, 3], pads=[4, 5, 4, 5]),
    )
    assert kinds == {"copy", "depthwise"}


def test_winograd_convolutions(net: Network) -> None:
    x = net.input(2, 35, 31, 26)
    residual = net.op("Add", net.conv(x, (35, 35, 3, 3), pads=[1, 1, 1, 1]), x)
    deep = net.conv(net.input(1, 133, 8, 9), (50, 133, 3, 3), pads=[0, 1, 1, 0])
    kinds = net.check(net.op("Relu", residual), deep)
    assert "winograd_matmul" in kinds
    assert "conv2d" not in kinds


def test_chains_around_a_depthwise_convolution(net: Network) -> None:
    x = net.input(3, 11, 19, 23)
    expanded = net.op("Relu", net.conv(x, (43, 11, 1, 1)))
    filtered = net.conv(expanded, (43, 1, 3, 3), group=43, pads=[1, 1, 1, 1])
    block = net.op("Add", net.conv(filtered, (11, 43, 1, 1)), x)
    stem = net.conv(net.input(1, 3, 76, 84), (27, 3, 3, 3), strides=[2, 2], pads=[0, 0, 1, 1])
    strided = net.conv(
        stem, (27, 1, 3, 2), group=27, strides=[2, 3], dilations=[2, 1], pads=[3] * 4
    )
    alone = net.conv(net.input(1, 21, 44, 41), (21, 1, 3, 3), group=21)
    kinds = net.check(block, strided, net.conv(alone, (30, 21, 1, 1)))
    assert kinds == {"conv2d_chain", "copy", "pad"}


def test_epilogues_and_layouts(net: Network) -> None:
    x = net.conv(net.input(2, 4, 9, 10), (10, 4, 1, 1))
    statistics = [net.weights(10) for _ in range(3)] + [net.constant(np.linspace(0.5, 2, 10))]
    x = net.op("BatchNormalization", x, *statistics)
    x = net.op("Mul", x, net.op("Sigmoid", x))
    gate = net.op("Tanh", net.conv(net.op("GlobalAveragePool", x), (10, 10, 1, 1)))
    gated = net.op("LeakyRelu", net.op("Mul", x, gate), alpha=0.2)
    joined = net.op("Concat", gated, net.op("Clip", x, net.constant(0), net.constant(1)), axis=1)
    bounds = (net.integers(1, -7), net.integers(99, -1), net.integers(1, 3), net.integers(3, 2))
    kinds = net.check(
        net.op("Flatten", net.op("Slice", joined, *bounds)),
        net.op("AveragePool", joined, kernel_shape=[3, 2], strides=[2, 2], pads=[1, 0, 1, 0]),
        net.op("ReduceMean", joined, axes=[2, 3], keepdims=0),
        net.op("Softmax", x, axis=1),
    )
    assert {"conv2d", "elementwise"} <= kinds


def test_max_pooling(net: Network) -> None:
    x = net.input(2, 11, 10, 21)
    kinds = net.check(
        net.op("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1, 1, 1, 1]),
        net.op("MaxPool", x, kernel_shape=[3, 2], strides=[2, 2], ceil_mode=1),
    )
    assert "max_pool" in kinds


def test_resizing(net: Network) -> None:
    def resized(x: str, size: Sequence[int], coordinates: str, mode: str = "linear") -> str:
        attributes = {"mode": mode, "coordinate_transformation_mode": coordinates}
        return net.op("Resize", x, "", "", net.integers(*size), nearest_mode="floor", **attributes)

    pixels = net.feed(net.random.integers(0, 256, (1, 83, 71, 3), np.uint8))
    photo = net.op("Transpose", net.op("Cast", pixels, to=1), perm=[0, 3, 1, 2])
    x = net.conv(net.input(2, 2, 5, 7), (11, 2, 1, 1))
    kinds = net.check(
        net.op("Div", resized(photo, (1, 3, 61, 50), "asymmetric"), net.constant(255)),
        resized(x, (2, 11, 12, 9), "half_pixel"),
        resized(x, (2, 11, 3, 16), "align_corners"),
        resized(x, (2, 11, 10, 14), "asymmetric", mode="nearest"),
    )
    assert "resize" in kinds


def test_matrix_products(net: Network) -> None:
    hidden = net.op("MatMul", net.input(2, 7, 33), net.weights(33, 27, fan_in=33))
    hidden = net.op("Add", net.weights(27), hidden)
    keys = net.op("Transpose", net.input(2, 11, 3, 5), perm=[0, 2, 3, 1])
    scores = net.op("Add", net.op("MatMul", net.input(2, 3, 7, 5), keys), net.input(2, 1, 1, 11))
    kinds = net.check(
        net.op("Mul", hidden, net.op("Erf", hidden)),
        scores,
        net.op("Gemm", net.input(1, 70), net.weights(9, 70, fan_in=70), net.weights(9), transB=1),
        net.op("Gemm", net.input(6, 5), net.input(6, 19), transA=1, alpha=0.5),
        net.op("MatMul", net.input(3, 4, 6), net.weights(3, 6, 1)),
    )
    assert "matmul" in kinds


def test_row_reductions(net: Network) -> None:
    kinds = net.check(
        net.op("Softmax", net.op("Mul", net.input(3, 5, 43), net.constant(30)), axis=-1),
        net.op("Softmax", net.input(4, 1), axis=-1),
        net.op("LayerNormalization", net.input(2, 70, 77), net.weights(77), net.weights(77)),
    )
    assert kinds == {"reduce_rows"}


def test_elementary_functions_over_their_whole_range() -> None:
    sizes = np.concatenate([np.linspace(0, 90, 40001), np.geomspace(1e-30, 1e30, 999), [np.inf]])
    points = np.concatenate([sizes, -sizes, [np.nan]]).astype(np.float32)
    x = relay.var("x", shape=points.shape)
    calls = [relay.exp(x), relay.sigmoid(x), relay.tanh(x), relay.erf(x)]
    (exp, sigmoid, tanh, erf), kinds = run(
        tvm.IRModule.from_expr(relay.Tuple(calls)), {"x": points}
    )
    exact = points.astype(np.float64)
    with np.errstate(over="ignore"):
        np.testing.assert_allclose(exp, np.exp(exact).astype(np.float32), rtol=3e-7, atol=2e-38)
        np.testing.assert_allclose(sigmoid, 1 / (1 + np.exp(-exact)), rtol=4e-7, atol=2e-38)
    np.testing.assert_allclose(tanh, np.tanh(exact), rtol=4e-7)
    np.testing.assert_allclose(erf, [math.erf(point) for point in exact], rtol=0, atol=2e-7)
    assert kinds == {"elementwise"}


def test_suppression_breaks_ties_as_tvm_and_onnxruntime_do(net: Network) -> None:
    boxes = net.feed(net.random.random((2, 203, 4), np.float32))
    # Few distinct scores, one class with none above the threshold, and one with all.
    ranks = net.random.integers(0, 12, (2, 4, 203)).astype(np.float32) / 12
    ranks[:, 1] = 0
    ranks[:, 2] += 1
    scores = net.feed(ranks)
    outputs = [
        net.op("NonMaxSuppression", boxes, scores, net.integers(most), *map(net.constant, limits))
        for most, limits in ((5, ([0.3], [0.5])), (1000, ([0.6], [0.0])), (9, ([0.5], [7.0])))
    ]
    assert "nms_select" in net.check(*outputs)
    module = net.module(outputs[:1])
    stock, _ = run(module, net.inputs, rewritten=False)
    np.testing.assert_array_equal(stock[0], net.expected(outputs[:1])[0])


def test_dynamic_shapes_are_left_to_tvm(net: Network) -> None:
    dynamic = net.op("Softmax", net.op("Gemm", net.input(3, 8), net.weights(5, 8), transB=1))
    static = net.op("Gemm", net.input(1, 8), net.weights(5, 8), transB=1)
    assert net.check(net.op("Add", dynamic, static), x0=[relay.Any(), 8]) == {"matmul"}


def test_kernels_run_inside_branches_and_bindings() -> None:
    weights = np.random.default_rng(0).standard_normal((9, 9), np.float32)
    x = relay.var("x", shape=(9, 9))
    flag = relay.var("flag", shape=(), dtype="bool")
    bound = relay.var("bound")
    shared = relay.nn.dense(x, relay.const(weights))
    branches = relay.If(flag, relay.tanh(shared), relay.transpose(bound) + shared)
    module = tvm.IRModule.from_expr(relay.Function([x, flag], relay.Let(bound, shared, branches)))
    for taken, expected in ((True, np.tanh(weights.T)), (False, weights + weights.T)):
        inputs: dict[str, Array] = {"x": np.eye(9, dtype=np.float32), "flag": np.array(taken)}
        (actual,), kinds = run(module, inputs)
        np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-6)
        assert "matmul" in kinds


def test_graph_executor(net: Network) -> None:
    outputs = [net.op("Relu", net.conv(net.input(1, 3, 8, 8), (10, 3, 3, 3)))]
    module = schedules.rewrite(net.module(outputs), TARGET)
    with tvm.transform.PassContext(opt_level=3), schedules.build_context(TARGET):
        executor = graph_executor.GraphModule(relay.build(module, TARGET)["default"](tvm.cpu()))
    executor.run(**net.inputs)
    np.testing.assert_allclose(executor.get_output(0).numpy(), net.expected(outputs)[0], atol=1e-5)


def test_rewriting_leaves_its_argument_and_other_targets_alone(net: Network) -> None:
    module = net.module([net.conv(net.input(1, 3, 8, 8), (10, 3, 3, 3))])
    before = tvm.ir.structural_hash(module)
    assert tvm.ir.structural_hash(schedules.rewrite(module, TARGET)) != before
    assert tvm.ir.structural_hash(module) == before
    for target in (
        "llvm -mcpu=x86-64",
        "llvm -mtriple=aarch64-linux-gnu -mattr=+neon",
        "llvm -mtriple=armv7-unknown-linux-gnueabihf -mattr=+neon -mfloat-abi=hard",
        "c",
    ):
        assert schedules.rewrite(module, target) is module


@pytest.mark.parametrize("dtype", ["float16", "int8"])
def test_other_element_types_are_left_to_tvm(dtype: str) -> None:
    x = relay.var("x", shape=(1, 8, 6, 6), dtype=dtype)
    body = relay.nn.conv2d(x, relay.const(np.ones((8, 8, 3, 3), dtype)), kernel_size=(3, 3))
    module = relay.transform.InferType()(tvm.IRModule.from_expr(relay.nn.relu(body)))
    assert tvm.ir.structural_equal(schedules.rewrite(module, TARGET), module)
