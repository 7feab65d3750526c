"""From the graph to a plan: buffers, and the kernels that fill them."""
