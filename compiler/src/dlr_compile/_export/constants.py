"""The constants of a plan, each once, as TVM stores tensors."""

from hashlib import sha256
from typing import Any

from numpy.typing import NDArray

from dlr_compile._formats.executable import Constant
from dlr_compile._formats.tensors import constant_of


class Constants:
    def __init__(self) -> None:
        self.stored: list[Constant] = []
        self._numbers: dict[tuple[bytes, bytes], int] = {}

    def number_of(self, array: NDArray[Any]) -> int:
        constant = constant_of(array)
        key = (constant.header, sha256(constant.elements).digest())
        number = self._numbers.setdefault(key, len(self.stored))
        if number == len(self.stored):
            self.stored.append(constant)
        return number
