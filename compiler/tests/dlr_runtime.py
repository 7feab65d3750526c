"""Runs a model folder in this process, on this project's own runtime, through its C library."""

import ctypes
import json
import os
import subprocess
import weakref
from functools import cache
from pathlib import Path

import numpy as np

from compiler.tests.overrun_guards import OVERRUN_MARK
from dlr_compile._dtypes import numpy_dtype

_ROOT = Path(__file__).parents[2]
_LIBRARY = "deps/libdlr_capi.so"
_CPU = 1
# The count is fixed, so that every machine divides a kernel's work in the same way.
_THREADS = 2


class RunError(Exception):
    """A compiled model refused its inputs."""


class OverrunError(AssertionError):
    """A kernel read or wrote outside a tensor. No input may cause that, so it is no `RunError`."""


@cache
def c_library():
    """The library that Cargo built along with `DLR_COMMAND`. If there is none, it is built now."""
    command = os.environ.get("DLR_COMMAND")
    path = Path(command).resolve().parent / _LIBRARY if command else None
    if path is None or not path.exists():
        build = ["cargo", "build", "--package", "dlr-capi", "--lib", "--target-dir", "target"]
        subprocess.run(build, cwd=_ROOT, check=True)
        path = _ROOT / "target/debug" / _LIBRARY
    library = ctypes.CDLL(path)
    library.DLRGetLastError.restype = ctypes.c_char_p
    return library


class Model:
    """Calling it with inputs by name gives the list of its outputs."""

    def __init__(self, folder):
        self._library = c_library()
        self._handle = ctypes.pointer(ctypes.c_void_p())
        self.call("CreateDLRModel", bytes(folder), _CPU, 0, failure=RuntimeError)
        weakref.finalize(self, self._library.DeleteDLRModel, self._handle)
        self.call("SetDLRNumThreads", _THREADS)

    def __call__(self, inputs):
        for index in range(self._ask("GetDLRNumInputs", ctypes.c_int)):
            name = self._ask("GetDLRInputName", ctypes.c_char_p, index)
            array = np.asarray(inputs[name.decode()], order="C")
            # The library gets bare bytes, and takes them to be of the declared type.
            assert array.dtype.name == self._ask("GetDLRInputType", ctypes.c_char_p, index).decode()
            shape = (ctypes.c_int64 * array.ndim)(*array.shape)
            self.call("SetDLRInput", name, shape, array.ctypes, array.ndim)
        return self.run()

    def run(self):
        self.call("RunDLRModel")
        return [self._output(index) for index in range(self._ask("GetDLRNumOutputs", ctypes.c_int))]

    def _output(self, index):
        rank = self._ask("GetDLROutputSizeDim", ctypes.c_int, index, ctypes.byref(ctypes.c_int64()))
        shape = (ctypes.c_int64 * rank)()
        self.call("GetDLROutputShape", index, shape, failure=RuntimeError)
        dtype = self._ask("GetDLROutputType", ctypes.c_char_p, index).decode()
        array = np.empty(tuple(shape), "uint8" if dtype == "json" else numpy_dtype(dtype))
        self.call("GetDLROutput", index, array.ctypes, failure=RuntimeError)
        return np.array(json.loads(array.tobytes())) if dtype == "json" else array

    def _ask(self, function, answer_type, *arguments):
        """Calls a function whose last parameter points to its answer, and returns that."""
        answer = answer_type()
        self.call(function, *arguments, ctypes.byref(answer), failure=RuntimeError)
        return answer.value

    def call(self, function, *arguments, failure=RunError):
        if getattr(self._library, function)(self._handle, *arguments) != 0:
            message = self._library.DLRGetLastError().decode()
            raise (OverrunError if OVERRUN_MARK in message else failure)(message)
