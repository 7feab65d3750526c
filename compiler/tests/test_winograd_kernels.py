"""Winograd's convolution against onnxruntime, in both forms and with each scheme."""

import pytest

from compiler.tests.cores import on_each_core
from compiler.tests.image_network import Network
from dlr_compile._recipes.platforms import X86_64_V3

SAME = {"pads": [1, 1, 1, 1]}


@on_each_core
def test_few_weights_and_many(platform):
    net = Network(platform)
    x = net.input(2, 35, 31, 26)
    residual = net.op("Add", net.conv(x, (35, 35, 3, 3), **SAME), x)
    deep = net.conv(net.input(1, 133, 12, 13), (50, 133, 3, 3), pads=[0, 1, 1, 0])
    kinds = net.check(net.op("Relu", residual), deep)
    assert {"winograd", "winograd_matmul"} <= kinds
    assert "conv_matmul" not in kinds


def test_open_sizes_and_joined_channels():
    sizes = [{"n": n, "h": h, "w": w} for n, h, w in ((2, 30, 41), (1, 1, 1), (3, 5, 8), (0, 2, 2))]
    net = Network(X86_64_V3, *sizes)
    x = net.op("Concat", *(net.channels_last("n", c, "h", "w") for c in (11, 16)), axis=1)
    light = net.conv(x, (96, 27, 3, 3), **SAME)
    y = net.conv(light, (96, 96, 3, 3), pads=[2, 0, 3, 2])
    kinds = net.check(net.op("Transpose", y, perm=[0, 2, 3, 1]))
    assert kinds == {"winograd", "winograd_input", "winograd_matmul"}


@pytest.mark.parametrize("taps", [(3,), (5,), (5, 5), (7, 1), (2, 3)], ids=str)
def test_other_windows(taps):
    net = Network(X86_64_V3)
    image = (1, 96, 301) if len(taps) == 1 else (1, 96, 21, 19)
    pads = [count // 2 for count in taps] * 2
    x = net.conv(net.input(*image), (96, 96, *taps), pads=pads)
    kinds = net.check(net.conv(x, (48, 96, *taps), pads=pads))
    assert "winograd_matmul" in kinds
    assert "conv_matmul" not in kinds


@on_each_core
def test_dilated_windows(platform):
    net = Network(platform)
    light = net.conv(net.input(2, 35, 31, 26), (35, 35, 3, 3), dilations=[2, 3], pads=[2, 3, 2, 3])
    deep = net.conv(net.input(1, 133, 16, 19), (50, 133, 3, 3), dilations=[2, 2], pads=[2, 1, 2, 0])
    line = net.conv(net.input(1, 96, 301), (96, 96, 3), dilations=[5], pads=[5, 5])
    kinds = net.check(net.op("Add", light, net.input(2, 35, 31, 26)), deep, line)
    assert not {"conv_matmul", "conv_clipped"} & kinds


def test_dilated_windows_of_open_sizes():
    sizes = [{"h": h, "w": w} for h, w in ((30, 41), (1, 1), (2, 13), (12, 24))]
    net = Network(X86_64_V3, *sizes)
    y = net.conv(net.input(2, 32, "h", "w"), (32, 32, 3, 3), dilations=[3, 3], pads=[3] * 4)
    assert "winograd" in net.check(y)


def test_a_small_image_with_many_channels_is_not_clipped_instead():
    net = Network(X86_64_V3)
    assert "winograd_matmul" in net.check(
        net.conv(net.input(1, 256, 7, 7), (256, 256, 3, 3), **SAME)
    )
