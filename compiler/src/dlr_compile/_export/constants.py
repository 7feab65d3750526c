"""The constants of a plan, each once, as TVM stores tensors."""

from hashlib import sha256
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dlr_compile._dtypes import dlpack_type
from dlr_compile._formats.encoding import i32, u64
from dlr_compile._formats.executable import CPU, Constant

_TENSOR_MAGIC = u64(0xDD5E40F096B4A13F)


class Constants:
    def __init__(self) -> None:
        self.stored: list[Constant] = []
        self._numbers: dict[tuple[bytes, bytes], int] = {}

    def number_of(self, array: NDArray[Any]) -> int:
        code, bits = dlpack_type(array.dtype.name)
        form = [i32(array.ndim), bytes([code, bits, 1, 0]), *map(u64, array.shape)]
        header = b"".join([_TENSOR_MAGIC, u64(0), i32(CPU), i32(0), *form])
        elements = np.asarray(array, order="C").tobytes()
        number = self._numbers.setdefault((header, sha256(elements).digest()), len(self.stored))
        if number == len(self.stored):
            self.stored.append(Constant(header, elements))
        return number
