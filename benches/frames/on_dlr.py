"""A model that does nothing but fit frames, run in this process through the C library."""

import ctypes
from pathlib import Path

import numpy as np
import onnx
import onnx.parser

import dlr_compile
from benches.frames.case import FILL, MEAN, STD, Case
from compiler.toolkit.cases import Array

_CPU = 1


def compile_case(case: Case, folder: Path, recipe: str | None) -> Path:
    image = f"float[1, {case.side}, {case.side}, 3]"
    header = '<ir_version: 9, opset_import: ["" : 18]>'
    text = f"{header} showing ({image} frame) => ({image} image) {{ image = Identity (frame) }}"
    onnx.save(onnx.parser.parse_model(text), source := folder / "model.onnx")
    frames = dlr_compile.Frames(
        case.pixels, fit=case.fit, antialias=case.antialias, mean=MEAN, std=STD, fill=FILL
    )
    return dlr_compile.compile(source, folder / "model", recipe=recipe, frames={"frame": frames})


class Dlr:
    def __init__(self, library: Path, model: Path, frame: Array) -> None:
        self._library = ctypes.CDLL(str(library))
        self._library.DLRGetLastError.restype = ctypes.c_char_p
        self._handle = ctypes.pointer(ctypes.c_void_p())
        self._pixels = frame.ctypes
        self._shape = (ctypes.c_int64 * (1 + frame.ndim))(1, *frame.shape)
        self._call("CreateDLRModel", bytes(model), _CPU, 0)
        self.copy_and_run()

    def set_threads(self, count: int) -> None:
        self._call("SetDLRNumThreads", count)

    def run(self) -> None:
        self._call("RunDLRModel")

    def copy_and_run(self) -> None:
        self._call("SetDLRInput", b"frame", self._shape, self._pixels, len(self._shape))
        self.run()

    def image(self, side: int) -> Array:
        image = np.empty((side, side, 3), "float32")
        self._call("GetDLROutput", 0, image.ctypes)
        return image

    def close(self) -> None:
        self._call("DeleteDLRModel")

    def _call(self, function: str, *arguments: object) -> None:
        if getattr(self._library, function)(self._handle, *arguments) != 0:
            raise RuntimeError(f"{function}: {self._library.DLRGetLastError().decode()}")
