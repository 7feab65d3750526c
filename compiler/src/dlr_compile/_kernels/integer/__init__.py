"""Kernels on 8-bit codes. Their sums are exact."""
