"""An address in a kernel."""

from __future__ import annotations

from dataclasses import dataclass, replace

from dlr_compile._codegen.listing import Listing
from dlr_compile._codegen.scalar import Index, Operand, Scalar, register_type, scalar

_STORED_AS = {"bool": "uint8", "float16": "uint16", "bfloat16": "uint16"}


def memory_type(dtype: str) -> str:
    return register_type(_STORED_AS.get(dtype, dtype))


@dataclass(frozen=True)
class Pointer:
    """Offsets count elements."""

    code: Listing
    name: str
    dtype: str = "float32"

    def __str__(self) -> str:
        return self.name

    def __add__(self, offset: Index) -> Pointer:
        steps = scalar(self.code, offset)
        if steps.name == "0":
            return self
        line = f"getelementptr {memory_type(self.dtype)}, ptr {self}, i64 {steps}"
        return replace(self, name=self.code.let(line))

    def cast(self, dtype: str) -> Pointer:
        return replace(self, dtype=dtype)

    def if_set_else(self, flag: Scalar, other: Pointer) -> Pointer:
        return replace(self, name=self.code.let(f"select i1 {flag}, ptr {self}, ptr {other}"))

    def get(self) -> Scalar:
        loaded = self.code.let(f"load {memory_type(self.dtype)}, ptr {self}")
        stored = Scalar(self.code, loaded, _STORED_AS.get(self.dtype, self.dtype))
        return stored.cast("bool") if self.dtype == "bool" else stored.reinterpret(self.dtype)

    def set(self, value: Operand) -> None:
        """Converts `value` to the pointer's type."""
        element = scalar(self.code, value, self.dtype)
        stored_as = _STORED_AS.get(self.dtype, self.dtype)
        stored = element.cast("uint8") if self.dtype == "bool" else element.reinterpret(stored_as)
        self.code.do(f"store {stored.kind} {stored}, ptr {self}")
