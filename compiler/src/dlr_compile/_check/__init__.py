"""Runs a compiled model, and holds its results against onnxruntime's."""
