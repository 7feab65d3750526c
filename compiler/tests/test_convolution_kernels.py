"""The fast convolutions against onnxruntime, on shapes that leave ragged edges."""

import re

import numpy as np

from compiler.tests.cores import on_each_core
from compiler.tests.image_network import Network
from dlr_compile._recipes.platforms import X86_64_V3

SIZES = ({"n": 2, "h": 9, "w": 29}, {"n": 1, "h": 1, "w": 1}, {"n": 3, "h": 14, "w": 6})
SAME = {"pads": [1, 1, 1, 1]}
LAST = [0, 2, 3, 1]


@on_each_core
def test_dense_convolutions(platform):
    net = Network(platform)
    kinds = net.check(
        net.conv(net.input(2, 3, 17, 21), (19, 3, 3, 3), strides=[2, 1], pads=[0, 1, 2, 3]),
        net.conv(net.input(1, 5, 9, 14), (49, 5, 2, 5), dilations=[3, 2], pads=[1, 0, 0, 4]),
        net.conv(net.input(1, 7, 13, 13), (1, 7, 1, 1), strides=[3, 2]),
    )
    assert "conv_matmul" in kinds
    assert "conv" not in kinds


def test_convolutions_of_other_shapes():
    net = Network(X86_64_V3)
    kinds = net.check(
        net.conv(net.input(1, 9, 1, 1), (5, 9, 3, 3), **SAME),
        # Several blocks of rows, and weights large enough to prefetch.
        net.conv(net.input(1, 701, 13, 11), (91, 701, 1, 1)),
        net.conv(net.input(2, 5, 1100), (9, 5, 4), strides=[2], pads=[3, 1]),
        net.conv(net.input(2, 5, 12, 1), (9, 5, 3, 1)),
        net.conv(net.input(2, 3, 4, 5, 6), (7, 3, 2, 3, 2), pads=[1, 0, 1, 0, 2, 1]),
    )
    assert "conv" not in kinds


@on_each_core
def test_windows_that_lie_much_on_padding(platform):
    net = Network(platform)
    wide = {"dilations": [6, 12], "pads": [6, 12, 6, 12]}
    y = net.conv(net.input(2, 35, 9, 11), (19, 35, 3, 3), **wide)
    kinds = net.check(
        net.op("Add", y, net.input(2, 19, 9, 11)),
        net.conv(net.input(1, 64, 5, 4), (10, 32, 3, 3), group=2, strides=[2, 1], **SAME),
        # Some of these windows hold nothing but padding.
        net.conv(net.input(3, 32, 2, 3, 4), (2, 32, 2, 3, 1), pads=[3, 1, 0, 2, 1, 2]),
    )
    assert "conv_clipped" in kinds
    assert "conv_matmul" not in kinds


def test_padded_windows_of_open_sizes():
    net = Network(X86_64_V3, *SIZES, {"n": 0, "h": 3, "w": 3}, {"n": 1, "h": 110, "w": 130})
    y = net.conv(net.input("n", 32, "h", "w"), (7, 32, 3, 3), dilations=[100] * 2, pads=[100] * 4)
    assert "conv_clipped" in net.check(y)


@on_each_core
def test_convolutions_to_a_few_channels(platform):
    net = Network(platform)
    x = net.input(2, 48, 19, 23)
    mask = net.conv(x, (1, 48, 3, 3), **SAME)
    kinds = net.check(
        net.op("Mul", net.op("Sigmoid", mask), net.input(2, 1, 19, 23)),
        net.conv(x, (6, 16, 3, 2), group=3, dilations=[1, 2]),
        transposed(net, x, (48, 3, 4, 3), strides=[2, 4], **SAME),
    )
    assert not {"conv", "conv_transpose"} & kinds
    assert any(re.fullmatch(r"conv_\w+_\dx1_narrow", it) for it in net.variants)


def test_grouped_convolutions():
    net = Network(X86_64_V3)
    wide = net.conv(net.input(2, 6, 8, 7), (15, 2, 3, 3), group=3, **SAME)
    multiplied = net.conv(net.input(1, 3, 6, 7), (24, 1, 3, 2), group=3)
    narrow = net.conv(net.input(1, 4, 6, 7), (8, 1, 3, 3), group=4)
    assert "conv" not in net.check(net.op("Mul", wide, net.input(2, 15, 1, 7)), multiplied, narrow)


def test_weights_that_are_computed_or_narrow():
    net = Network(X86_64_V3)
    x = net.input(2, 6, 8, 7)
    halves = net.op("Cast", net.weights(6, 1, 3, 3, dtype="float16"), to=1)
    kinds = net.check(
        net.op("Conv", x, net.input(22, 3, 3, 2), net.input(22), group=2, **SAME),
        net.op("Conv", x, halves, group=6),
    )
    assert "conv" not in kinds


def test_open_sizes():
    net = Network(X86_64_V3, *SIZES, {"n": 0, "h": 3, "w": 3})
    x = net.conv(net.input("n", 3, "h", "w"), (19, 3, 3, 3), strides=[2, 2], auto_pad="SAME_LOWER")
    assert "conv" not in net.check(net.conv(net.op("Relu", x), (10, 19, 1, 1)))


@on_each_core
def test_depthwise_convolutions(platform):
    net = Network(platform, *SIZES)
    kinds = net.check(
        net.conv(net.input(2, 13, 7, 35), (13, 1, 3, 3), group=13, **SAME),
        net.conv(
            net.input("n", 21, "h", "w"),
            (21, 1, 3, 3),
            group=21,
            strides=[1, 2],
            auto_pad="SAME_UPPER",
        ),
    )
    assert "depthwise" in kinds
    assert "conv" not in kinds


def test_depthwise_convolutions_of_other_shapes():
    net = Network(X86_64_V3)
    kinds = net.check(
        net.conv(net.input(1, 8, 12, 9), (8, 1, 5, 4), group=8, strides=[2, 3], pads=[2, 0, 1, 3]),
        # Some of these windows hold nothing but padding.
        net.conv(net.input(1, 3, 4, 5), (3, 1, 2, 2), group=3, dilations=[2, 3], pads=[4, 5, 4, 5]),
        net.conv(net.input(2, 8, 50), (8, 1, 3), group=8, dilations=[30], pads=[30, 30]),
        net.conv(net.input(2, 9, 4, 5, 6), (9, 1, 3, 2, 3), group=9, pads=[1, 0, 1, 2, 1, 0]),
    )
    assert not {"conv", "conv_matmul"} & kinds


def test_depthwise_convolutions_of_long_rows_and_wide_windows():
    net = Network(X86_64_V3, {"t": 203}, {"t": 64}, {"t": 1})
    line = net.conv(net.input(2, 11, "t"), (11, 1, 75), group=11, pads=[37, 37])
    kinds = net.check(
        net.op("Add", line, net.input(2, 11, "t")),
        net.conv(net.input(1, 8, 400), (8, 1, 67), group=8, dilations=[2], strides=[3]),
        net.conv(net.input(1, 9, 3, 70), (9, 1, 2, 66), group=9, **SAME),
    )
    assert not {"conv", "conv_matmul"} & kinds


def inverted_residual(net, x, channels):
    expanded = net.op("Relu", net.conv(x, (43, channels, 1, 1)))
    filtered = net.conv(expanded, (43, 1, 3, 3), group=43, **SAME)
    return net.op("Add", net.conv(filtered, (channels, 43, 1, 1)), x)


@on_each_core
def test_a_chain_around_a_depthwise_convolution(platform):
    net = Network(platform)
    kinds = net.check(inverted_residual(net, net.input(3, 11, 19, 23), 11))
    assert "conv_chain" in kinds
    assert not {"conv_matmul", "depthwise"} & kinds


def test_other_chains():
    net = Network(X86_64_V3, *SIZES)
    stem = net.conv(net.input(1, 3, 76, 84), (27, 3, 3, 3), strides=[2, 2], pads=[0, 0, 1, 1])
    stem = net.op("Pad", stem, net.integers(0, 0, 2, 1, 0, 0, 0, 3))
    strided = net.conv(stem, (27, 1, 3, 2), group=27, strides=[2, 3], dilations=[2, 1], **SAME)
    alone = net.conv(net.input(1, 21, 44, 41), (21, 1, 3, 3), group=21)
    block = inverted_residual(net, net.input("n", 8, "h", "w"), 8)
    kinds = net.check(block, strided, net.conv(alone, (30, 21, 1, 1)))
    assert not {"conv", "conv_matmul", "depthwise", "pad"} & kinds


@on_each_core
def test_a_long_chain_with_pools_and_padded_dense_layers(platform):
    net = Network(platform)
    x = net.conv(net.input(2, 3, 150, 61), (9, 3, 3, 3), pads=[0, 1, 2, 3])
    x = net.op("MaxPool", x, kernel_shape=[2, 1])
    x = net.conv(x, (21, 9, 2, 3), strides=[1, 2], dilations=[2, 1], pads=[1, 2, 1, 0])
    x = net.op("AveragePool", x, kernel_shape=[3, 3], **SAME)
    kinds = net.check(net.conv(x, (5, 21, 1, 1), strides=[3, 1]))
    assert "conv_chain" in kinds
    assert not {"image_copy", "max_pool_rows", "average_pool_rows"} & kinds


def test_layers_that_move_along_different_axes_of_a_volume():
    net = Network(X86_64_V3)
    flat = net.conv(net.input(1, 8, 3, 4200, 1), (8, 8, 3, 3, 1))
    net.check(net.conv(flat, (8, 8, 1, 1, 3), pads=[0, 0, 1, 0, 0, 1]))


def test_a_large_padded_image_is_copied_a_few_rows_at_a_time():
    net = Network(X86_64_V3, *SIZES, {"n": 0, "h": 3, "w": 3}, {"n": 1, "h": 70, "w": 90})
    halving = {"strides": [2, 2], **SAME}
    outputs = [net.conv(net.input("n", c, "h", "w"), (7, c, 3, 3), **halving) for c in (1, 2, 4, 9)]
    parts = [net.input("n", 2, "h", "w"), net.channels_last("n", 3, "h", "w")]
    # Some of these windows hold nothing but padding.
    joined = net.conv(net.op("Concat", *parts, axis=1), (4, 5, 2, 1), pads=[3, 2, 4, 1])
    assert not {"image_copy", "concatenate"} & net.check(*outputs, joined)


@on_each_core
def test_gates_scale_the_weights_and_not_the_image(platform):
    net = Network(platform, {"h": 9}, {"h": 1})
    gated = net.op("Mul", net.input(1, 19, 1, 1), net.channels_last(1, 19, "h", 11))
    y = net.op("Relu", net.conv(gated, (35, 19, 1, 1)))
    # Each image of a batch has gates of its own.
    batch = net.op("Mul", net.channels_last(2, 19, 30, 11), net.input(2, 19, 1, 1))
    assert "conv_matmul" in net.check(y, net.conv(batch, (5, 19, 1, 1)))


def test_transposes_around_an_activation_need_no_kernels():
    net = Network(X86_64_V3)
    last = net.op("Transpose", net.conv(net.channels_last(2, 4, 9, 10), (9, 4, 1, 1)), perm=LAST)
    active = net.op("Mul", net.op("HardSwish", last), net.weights(9))
    padded = net.op("Pad", active, net.integers(0, 0, 1, 0, 0, 2, 1, 0))
    y = net.conv(net.op("Transpose", padded, perm=[0, 3, 1, 2]), (9, 1, 3, 3), group=9)
    assert net.check(net.op("Transpose", y, perm=LAST)) == {"conv_matmul", "depthwise"}


def test_only_zeros_become_the_padding_of_a_convolution():
    net = Network(X86_64_V3)
    x = net.input(1, 4, 9, 10)
    ones = net.op("Pad", x, net.integers(0, 0, 1, 1, 0, 0, 1, 1), net.constant(1))
    cropped = net.op("Pad", x, net.integers(0, 0, -1, 1, 0, 0, 1, 1))
    deeper = net.op("Pad", x, net.integers(0, 0, 1, 1, 0, 1, 1, 1))
    net.check(*(net.conv(it, (3, c, 3, 3)) for it, c in ((ones, 4), (cropped, 4), (deeper, 5))))


def test_pads_splits_and_norms_need_no_kernels():
    net = Network(X86_64_V3)
    x = net.op("Pad", net.channels_last(2, 4, 9, 10), net.integers(0, 0, 1, 0, 0, 0, 2, 1))
    x = net.conv(x, (20, 4, 2, 2))
    statistics = [net.weights(20) for _ in range(3)] + [net.constant(np.linspace(0.5, 2, 20))]
    x = net.op("BatchNormalization", x, *statistics)
    x = net.op("Mul", x, net.op("Sigmoid", x))
    half = net.op("Slice", x, net.integers(10), net.integers(20), net.integers(1))
    y = net.op("Add", net.conv(half, (10, 10, 1, 1)), half)
    kinds = net.check(net.op("Transpose", y, perm=LAST), executor="graph")
    assert kinds == {"image_copy", "conv_matmul"}


def transposed(net, x, shape, **attributes):
    weights = net.weights(*shape, fan_in=shape[0])
    bias = net.weights(shape[1] * attributes.get("group", 1))
    return net.op("ConvTranspose", x, weights, bias, **attributes)


@on_each_core
def test_a_transposed_convolution(platform):
    net = Network(platform)
    y = transposed(net, net.input(2, 7, 5, 9), (7, 21, 3, 4), strides=[2, 2], **SAME)
    kinds = net.check(net.op("Add", y, net.input(2, 21, 9, 1)))
    assert "conv_transpose_rows" in kinds


def test_other_transposed_convolutions():
    net = Network(X86_64_V3, *SIZES)
    x = net.input(1, 6, 4, 5)
    assert "conv_transpose" not in net.check(
        transposed(net, net.input("n", 5, "h", "w"), (5, 8, 2, 3), strides=[2, 2]),
        transposed(net, x, (6, 5, 3, 2), strides=[2, 3], dilations=[2, 2], group=2),
        transposed(net, x, (6, 3, 1, 2), strides=[3, 1], output_padding=[2, 0]),
        transposed(net, net.input(2, 3, 7), (3, 4, 16), strides=[8], pads=[4, 9]),
        transposed(net, net.input(2, 5, 3, "h", 4), (5, 9, 3, 2, 4), strides=[2, 3, 2]),
    )
