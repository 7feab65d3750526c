"""Dense and grouped convolution, as a matrix product that reads its windows in place."""

from collections.abc import Callable
from dataclasses import dataclass

from dlr_compile._codegen.scalar import Index, Scalar
from dlr_compile._codegen.target import Target
from dlr_compile._codegen.vector import Vector
from dlr_compile._ir.operations.images import Axis
from dlr_compile._kernels.epilogue import Epilogue, Floats
from dlr_compile._kernels.images.layout import Parts, padded
from dlr_compile._kernels.product.blocks import row_tiles
from dlr_compile._kernels.product.driver import multiply
from dlr_compile._kernels.product.left import LeftMatrices, RowReader
from dlr_compile._kernels.product.right import RightMatrices
from dlr_compile._kernels.product.tile import Tile
from dlr_compile._plan.builder import PlanBuilder
from dlr_compile._plan.kernel import Kernel
from dlr_compile._plan.view import View
from dlr_compile._sizes.functions import ceil_divide, estimate
from dlr_compile._sizes.polynomial import Size, product

# A function that stores sums, given a pixel of the row, a channel and the number of lanes.
PixelStore = Callable[[Scalar, Scalar, int, Vector], None]


@dataclass(frozen=True)
class Convolution:
    axes: tuple[Axis, ...]
    # [*taps, inputs of a group, outputs]
    weights: Floats
    bias: Floats
    epilogue: Epilogue
    groups: int = 1

    @property
    def inputs(self) -> int:
        return int(self.weights.shape[-2])

    @property
    def outputs(self) -> int:
        return len(self.bias)

    def matrices(self, target: Target, pixels: Size) -> RightMatrices:
        """Packs the weights as a matrix for each group. The number of pixels decides the tile."""
        by_group = self.weights.reshape(-1, self.groups, self.outputs // self.groups)
        biases = self.bias.reshape(self.groups, -1)
        return RightMatrices.of_weights(
            target, by_group.transpose(1, 0, 2), pixels, biases, self.inputs
        )


# A function that plans a convolution of an image, and gives the result with channels last.
ConvolutionKernel = Callable[[PlanBuilder, Parts, Convolution], View]


def convolution(plan: PlanBuilder, parts: Parts, layer: Convolution) -> View:
    """Plans a convolution. Its result is a matrix with a row for each pixel."""
    left = LeftMatrices(padded(plan, parts, layer.axes), layer.inputs, layer.axes, layer.groups)
    right = layer.matrices(plan.target, left.rows.count)
    return multiply(plan, "conv_matmul", left, right, layer.epilogue)


def multiply_row(
    kernel: Kernel,
    right: RightMatrices,
    matrix: Index,
    count: Size,
    add: RowReader,
    store: PixelStore,
) -> None:
    """Multiplies the windows of a row of `count` pixels by one of the matrices, within a task."""
    height = right.microkernel.rows
    width = right.microkernel.columns
    tiles = ceil_divide(count, height)

    def multiply_pixels(pixels: list[Scalar], channel: Scalar, columns: int) -> None:
        panel = right.panel(kernel, matrix, channel // width, columns)
        tile = Tile(kernel, right.microkernel, len(pixels), panel)
        add(tile, pixels)
        for row, column, lanes, sums in tile.results():
            store(pixels[row], channel + column, lanes, sums)

    # The inner loop passes over whichever side stays cached.
    if estimate(product(right.data.shape[1:])) <= kernel.target.l1_floats:
        for _, pixels in row_tiles(kernel, count, height, 0, tiles):
            for channel, columns in kernel.fixed_chunks(right.columns, width):
                multiply_pixels(pixels, channel, columns)
    else:
        for channel, columns in kernel.fixed_chunks(right.columns, width):
            for _, pixels in row_tiles(kernel, count, height, 0, tiles):
                multiply_pixels(pixels, channel, columns)
