"""The program of an isolated model's process. It loads the native module alone, without NumPy."""

import importlib.util
import sys
from importlib.machinery import ExtensionFileLoader, ModuleSpec

if __name__ == "__main__":
    path = sys.argv[1]
    loader = ExtensionFileLoader("_native", path)
    native = importlib.util.module_from_spec(ModuleSpec("_native", loader, origin=path))
    loader.exec_module(native)
    native.serve()
