"""ONNX's operators, as functions that build the compiler's graph. `table.py` lists them."""
