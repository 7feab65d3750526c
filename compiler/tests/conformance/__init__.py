"""ONNX's own operator tests, as our conformance suite."""
