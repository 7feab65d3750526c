"""Seeded random models: on any input, each must give onnxruntime's result or an error."""
