"""One register of float16, which holds twice as many lanes as one of float32."""

from __future__ import annotations

from dataclasses import dataclass, replace

from dlr_compile._codegen.integers import Integers
from dlr_compile._codegen.listing import Listing
from dlr_compile._codegen.pointer import Pointer
from dlr_compile._codegen.vector import Vector, shuffle


@dataclass(frozen=True)
class Halves:
    code: Listing
    name: str

    def __str__(self) -> str:
        return self.name

    @property
    def lanes(self) -> int:
        return 2 * self.code.lanes

    @property
    def kind(self) -> str:
        return f"<{self.lanes} x half>"

    @staticmethod
    def load(source: Pointer) -> Halves:
        code = source.code
        return Halves(code, code.let(f"load <{2 * code.lanes} x half>, ptr {source}, align 2"))

    def store(self, target: Pointer) -> None:
        self.code.do(f"store {self.kind} {self}, ptr {target}, align 2")

    def variable(self) -> Pointer:
        """A stack slot that starts with this value, and that LLVM turns into a register."""
        with self.code.in_prologue():
            slot = Pointer(self.code, self.code.let(f"alloca {self.kind}"), "float16")
        self.store(slot)
        return slot

    def repeated(self, lane: int) -> Halves:
        picks = [lane] * self.lanes
        return replace(self, name=shuffle(self.code, self.name, self.lanes, picks, "half"))

    def times_plus(self, factor: Halves, addend: Halves) -> Halves:
        arguments = [(self.kind, it) for it in (self, factor, addend)]
        name = self.code.intrinsic(self.kind, f"fmuladd.v{self.lanes}f16", *arguments)
        return replace(self, name=name)

    def widened(self) -> list[Vector]:
        """The first and the second half of the lanes, as floats."""
        code = self.code
        wide = code.let(f"fpext {self.kind} {self} to <{self.lanes} x float>")
        parts = (range(code.lanes), range(code.lanes, self.lanes))
        return [Vector(code, shuffle(code, wide, self.lanes, picks)) for picks in parts]


def bits_as_halves(floats: Vector) -> Integers:
    """The bits of the nearest float16 to each lane."""
    code = floats.code
    narrow = f"<{code.lanes} x half>"
    rounded = code.let(f"fptrunc {floats.kind} {floats} to {narrow}")
    bits = code.let(f"bitcast {narrow} {rounded} to <{code.lanes} x i16>")
    return Integers(code, bits, "uint16", code.lanes)
