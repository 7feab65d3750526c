"""The rules for each kind of node. A node that none of them takes gets a generic kernel."""

from dlr_compile._lowering.blocks import Rules
from dlr_compile._rules import (
    attention,
    convolutions,
    extremes,
    images,
    pools,
    products,
    quantised,
    recurrent,
    rows,
)

RULES: Rules = {
    "conv": [
        quantised.convolution,
        convolutions.with_constant_weights,
        convolutions.with_computed_weights,
    ],
    "conv_transpose": [convolutions.transposed],
    "resize": [images.resize],
    "suppression": [images.suppression],
    "max_pool": [quantised.max_pool, pools.pool],
    "sum_pool": [pools.pool],
    "average_pool": [pools.pool],
    "elementwise": [rows.rows],
    "recurrent": [recurrent.recurrent_layer],
    "reduce": [rows.rows],
    "position_of_extreme": [extremes.position_of_extreme],
    "span": [quantised.span],
    "look_up": [quantised.look_up],
    "matmul": [quantised.product, attention.fused_attention, products.product],
}
