"""Vectors of integers, of any length. LLVM splits one that is longer than a register."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from dlr_compile._codegen.listing import Listing
from dlr_compile._codegen.pointer import Pointer
from dlr_compile._codegen.scalar import Scalar, register_type, scalar
from dlr_compile._codegen.vector import Vector, shuffle
from dlr_compile._dtypes import SIGNED, item_bytes


@dataclass(frozen=True)
class Integers:
    code: Listing
    name: str
    dtype: str
    count: int

    def __str__(self) -> str:
        return self.name

    @property
    def kind(self) -> str:
        return f"<{self.count} x {register_type(self.dtype)}>"

    @staticmethod
    def load(code: Listing, source: Pointer, count: int) -> Integers:
        name = code.let(f"load <{count} x {register_type(source.dtype)}>, ptr {source}, align 1")
        return Integers(code, name, source.dtype, count)

    @staticmethod
    def repeat(code: Listing, value: Scalar, count: int) -> Integers:
        first = code.let(f"insertelement <2 x {value.kind}> poison, {value.kind} {value}, i32 0")
        return Integers(code, first, value.dtype, 2).picked([0] * count)

    @staticmethod
    def joined(parts: Sequence[Integers]) -> Integers:
        """Concatenates up to four equal parts. If there are three, spare lanes follow theirs."""
        if len(parts) == 1:
            return parts[0]
        middle = -(-len(parts) // 2)
        low = Integers.joined(parts[:middle])
        high = Integers.joined(parts[-middle:] if len(parts) % 2 == 0 else [parts[-1]] * middle)
        count = 2 * low.count
        element = register_type(low.dtype)
        name = shuffle(low.code, low.name, low.count, range(count), element, high.name)
        return replace(low, name=name, count=count)

    @staticmethod
    def bits_of(floats: Vector) -> Integers:
        code = floats.code
        name = code.let(f"bitcast {floats.kind} {floats} to <{code.lanes} x i32>")
        return Integers(code, name, "int32", code.lanes)

    @staticmethod
    def of_floats(floats: Vector) -> Integers:
        """Converts floats that are whole numbers in the range of int32."""
        code = floats.code
        name = code.let(f"fptosi {floats.kind} {floats} to <{code.lanes} x i32>")
        return Integers(code, name, "int32", code.lanes)

    def store(self, target: Pointer) -> None:
        self.code.do(f"store {self.kind} {self}, ptr {target}, align 1")

    def variable(self) -> Pointer:
        """A stack slot that starts with this value, and that LLVM turns into registers."""
        with self.code.in_prologue():
            slot = Pointer(self.code, self.code.let(f"alloca {self.kind}"), self.dtype)
        self.store(slot)
        return slot

    def like(self, value: Integers | Scalar | int) -> Integers:
        if isinstance(value, Integers):
            return value
        return Integers.repeat(self.code, scalar(self.code, value, self.dtype), self.count)

    def _binary(self, instruction: str, other: Integers | Scalar | int) -> Integers:
        line = f"{instruction} {self.kind} {self}, {self.like(other)}"
        return replace(self, name=self.code.let(line))

    def __add__(self, other: Integers | Scalar | int) -> Integers:
        return self._binary("add", other)

    def __sub__(self, other: Integers | Scalar | int) -> Integers:
        return self._binary("sub", other)

    def __mul__(self, other: Integers | Scalar | int) -> Integers:
        return self._binary("mul", other)

    def __and__(self, other: Integers | int) -> Integers:
        return self._binary("and", other)

    def __xor__(self, other: Integers | Scalar | int) -> Integers:
        return self._binary("xor", other)

    def __rshift__(self, count: int) -> Integers:
        return self._binary("ashr" if self.dtype in SIGNED else "lshr", count)

    def choose(
        self, relation: str, other: Integers | int, if_so: Integers, if_not: Integers
    ) -> Integers:
        """Selects lanes by comparing this vector with `other`. `relation` is one of `icmp`'s."""
        mask = f"<{self.count} x i1> {self._binary(f'icmp {relation}', other)}"
        line = f"select {mask}, {if_so.kind} {if_so}, {if_not.kind} {if_not}"
        return replace(if_so, name=self.code.let(line))

    def maximum(self, other: Integers) -> Integers:
        return self.choose("sgt" if self.dtype in SIGNED else "ugt", other, self, other)

    def sum(self) -> Scalar:
        return self._reduced("add")

    def largest(self) -> Scalar:
        return self._reduced("smax" if self.dtype in SIGNED else "umax")

    def _reduced(self, function: str) -> Scalar:
        element = register_type(self.dtype)
        name = f"vector.reduce.{function}.v{self.count}{element}"
        return Scalar(self.code, self.code.intrinsic(element, name, (self.kind, self)), self.dtype)

    def picked(self, picks: Sequence[int]) -> Integers:
        name = shuffle(self.code, self.name, self.count, picks, register_type(self.dtype))
        return replace(self, name=name, count=len(picks))

    def part(self, start: int, count: int) -> Integers:
        """So many lanes from `start` on. If they fill a word, LLVM is shown that it is one."""
        bits = 8 * count * item_bytes(self.dtype)
        if bits in (32, 64) and start % count == self.count % count == 0:
            words = self.reinterpret(f"int{bits}")
            line = f"extractelement {words.kind} {words}, i32 {start // count}"
            result = replace(self, count=count)
            name = self.code.let(f"bitcast i{bits} {self.code.let(line)} to {result.kind}")
            return replace(result, name=name)
        return self.picked(range(start, start + count))

    def widened(self, count: int) -> Integers:
        """This vector, with zeros appended up to `count` lanes."""
        return self.picked([min(lane, self.count) for lane in range(count)])

    def _converted(self, instruction: str, dtype: str, count: int) -> Integers:
        result = replace(self, dtype=dtype, count=count)
        if result.kind == self.kind:
            return result
        line = f"{instruction} {self.kind} {self} to {result.kind}"
        return replace(result, name=self.code.let(line))

    def cast(self, dtype: str) -> Integers:
        widening = "sext" if self.dtype in SIGNED else "zext"
        narrows = item_bytes(dtype) < item_bytes(self.dtype)
        return self._converted("trunc" if narrows else widening, dtype, self.count)

    def reinterpret(self, dtype: str) -> Integers:
        count = self.count * item_bytes(self.dtype) // item_bytes(dtype)
        return self._converted("bitcast", dtype, count)

    def as_floats(self) -> Vector:
        line = f"sitofp {self.kind} {self} to <{self.count} x float>"
        return Vector(self.code, self.code.let(line))

    def call(self, intrinsic: str, *others: Integers, dtype: str | None = None) -> Integers:
        """Calls an intrinsic on this vector and others. Its result has as many bytes."""
        result = self.reinterpret(dtype or self.dtype)
        arguments = [(it.kind, it) for it in (self, *others)]
        return replace(result, name=self.code.intrinsic(result.kind, intrinsic, *arguments))
