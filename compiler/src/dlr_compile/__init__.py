"""Compiles ONNX models for the `dlr` runtime.

Importing this package is quick and changes nothing. The first `compile` loads onnx and LLVM.
"""

from dlr_compile._api import compile, recipes
from dlr_compile._errors import CompileError
from dlr_compile._frames.options import Frames
from dlr_compile._version import __version__

__all__ = ["CompileError", "Frames", "__version__", "compile", "recipes"]
