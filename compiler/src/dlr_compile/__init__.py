"""Compiles ONNX models for the `dlr` runtime.

Importing this package is quick and changes nothing. TVM is loaded by the first `compile`.
"""

from dlr_compile._api import compile, recipes
from dlr_compile._errors import CompileError

__all__ = ["CompileError", "__version__", "compile", "recipes"]
__version__ = "0.1.0"
