"""The fast pools, resizing and suppression against onnxruntime."""

from compiler.tests.cores import on_each_core
from compiler.tests.image_network import Network
from dlr_compile._recipes.platforms import X86_64_V3

SIZES = ({"n": 2, "c": 11, "h": 9, "w": 29}, {"n": 1, "c": 3, "h": 3, "w": 3})


@on_each_core
def test_pools(platform):
    net = Network(platform)
    x = net.input(2, 19, 10, 21)
    kinds = net.check(
        net.op("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1, 1, 1, 1]),
        net.op("AveragePool", x, kernel_shape=[3, 2], strides=[2, 2], pads=[1, 0, 1, 1]),
    )
    assert {"max_pool_rows", "average_pool_rows"} <= kinds


def test_pools_of_open_sizes():
    net = Network(X86_64_V3, *SIZES)
    x = net.input("n", "c", "h", "w")
    line = net.input("n", 5, "w")
    kinds = net.check(
        net.op("MaxPool", x, kernel_shape=[3, 2], strides=[2, 2], ceil_mode=1),
        net.op("AveragePool", line, kernel_shape=[3], pads=[2, 1], count_include_pad=1),
        net.op("LpPool", line, kernel_shape=[2], strides=[2]),
    )
    assert not {"max_pool", "average_pool", "sum_pool"} & kinds
