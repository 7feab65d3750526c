"""The rules for each kind of node. A node that none of them takes gets a generic kernel."""

from dlr_compile._lowering.blocks import Rules
from dlr_compile._rules import products

RULES: Rules = {
    "matmul": [products.product],
}
