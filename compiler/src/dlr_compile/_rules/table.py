"""The rules for each kind of node. They are asked in order, and the last is the most general.

A node that none of them takes gets its plain loop.
"""

from dlr_compile._ir.operations.arithmetic import ArgExtreme, Cast, Elementwise, Matmul, Reduce
from dlr_compile._ir.operations.frames import ResampleFrames
from dlr_compile._ir.operations.images import (
    AveragePool,
    Conv,
    ConvTranspose,
    MaxPool,
    Resize,
    SumPool,
    Suppression,
)
from dlr_compile._ir.operations.indexing import Gather
from dlr_compile._ir.operations.quantised import GatherQuantised, LookUp, MinMax, Quantise
from dlr_compile._ir.operations.sequences import Recurrent
from dlr_compile._lowering.blocks import Rules
from dlr_compile._rules import (
    attention,
    blockwise,
    chains,
    convolutions,
    extremes,
    frames,
    gates,
    halves,
    images,
    pools,
    products,
    quantised,
    recurrent,
    rows,
)

RULES: Rules = {
    Conv: [
        quantised.integer_convolution,
        chains.layers_by_rows,
        convolutions.depthwise_convolution,
        convolutions.winograd_convolution,
        halves.half_convolution,
        convolutions.mostly_padded_convolution,
        convolutions.direct_convolution,
        convolutions.convolution_with_computed_weights,
    ],
    ConvTranspose: [convolutions.convolution_by_phases],
    Resize: [images.resize_by_rows],
    ResampleFrames: [frames.frames_by_rows],
    Suppression: [images.suppression_by_rounds],
    MaxPool: [quantised.max_pool_of_bytes, chains.layers_by_rows, pools.pool_by_rows],
    SumPool: [chains.layers_by_rows, pools.pool_by_rows],
    AveragePool: [chains.layers_by_rows, pools.pool_by_rows],
    Elementwise: [gates.gated_convolution, rows.fused_rows],
    Cast: [rows.fused_rows],
    Recurrent: [recurrent.recurrent_layer],
    Reduce: [rows.fused_rows],
    ArgExtreme: [extremes.extreme_by_reductions],
    Quantise: [rows.quantised_rows],
    MinMax: [quantised.min_max],
    LookUp: [quantised.table_of_bytes],
    Gather: [blockwise.blockwise_rows],
    GatherQuantised: [blockwise.blockwise_embedding],
    Matmul: [
        quantised.integer_dense,
        quantised.integer_product_of_computed,
        blockwise.blockwise_dense,
        attention.fused_attention,
        halves.half_dense,
        products.product_of_wide_numbers,
        products.dense_product,
    ],
}
