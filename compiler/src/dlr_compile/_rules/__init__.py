"""Which nodes get kernels that are written for speed."""
