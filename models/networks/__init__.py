"""Writes and edits ONNX graphs."""
