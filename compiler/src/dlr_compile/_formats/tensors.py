"""Tensors as TVM stores them. Neither direction copies the elements."""

import struct

import numpy as np

from dlr_compile._dtypes import dlpack_type, numpy_dtype, of_dlpack_type
from dlr_compile._formats.cases import Array
from dlr_compile._formats.encoding import i32, u64
from dlr_compile._formats.executable import CPU, Constant

_BEFORE_RANK = b"".join([u64(0xDD5E40F096B4A13F), u64(0), i32(CPU), i32(0)])


def constant_of(array: Array) -> Constant:
    code, bits = dlpack_type(array.dtype.name)
    form = [i32(array.ndim), bytes([code, bits, 1, 0]), *map(u64, array.shape)]
    elements = np.ascontiguousarray(array).reshape(-1).view("uint8").data
    return Constant(b"".join([_BEFORE_RANK, *form]), elements)


def array_of(constant: Constant) -> Array:
    form = constant.header[len(_BEFORE_RANK) :]
    _, code, bits, _, *shape = struct.unpack(f"<iBBH{len(form) // 8 - 1}q", form)
    return np.frombuffer(constant.elements, numpy_dtype(of_dlpack_type(code, bits))).reshape(shape)
