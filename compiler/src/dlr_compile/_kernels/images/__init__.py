"""Kernels for images, whose views have the batch, the spatial axes, and then the channels."""
