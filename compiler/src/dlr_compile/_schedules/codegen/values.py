"""Typed LLVM values whose Python operators append instructions to a listing."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from dataclasses import dataclass

from dlr_compile._schedules.cpu import LANES

VECTOR = f"<{LANES} x float>"
INTEGERS = f"<{LANES} x i32>"
MASK = f"<{LANES} x i1>"


class Listing:
    """The instructions of one function, in order."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.declarations: set[str] = set()
        self._names = 0

    def fresh_name(self) -> str:
        self._names += 1
        return f"v{self._names}"

    def do(self, instruction: str) -> None:
        self.lines.append(instruction)

    def let(self, instruction: str) -> str:
        name = f"%{self.fresh_name()}"
        self.do(f"{name} = {instruction}")
        return name

    def intrinsic(self, result: str, name: str, *arguments: tuple[str, object]) -> str:
        types = ", ".join(kind for kind, _ in arguments)
        self.declarations.add(f"declare {result} @llvm.{name}({types})")
        values = ", ".join(f"{kind} {value}" for kind, value in arguments)
        call = f"call {result} @llvm.{name}({values})"
        if result != "void":
            return self.let(call)
        self.do(call)
        return ""

    def integer(self, index: Index) -> Integer:
        return Integer(self, str(index))

    def splat(self, number: float) -> Vector:
        # LLVM spells a float constant as the bits of the double with the same value.
        (single,) = struct.unpack("f", struct.pack("f", number))
        return Vector(self, f"splat (float 0x{struct.pack('>d', single).hex()})")

    def shuffle(self, value: str, width: int, picks: Sequence[int]) -> str:
        """Pick lanes of a `width`-lane vector; lane `width` reads as zero."""
        kind = f"<{width} x float>"
        lanes = ", ".join(f"i32 {pick}" for pick in picks)
        return self.let(
            f"shufflevector {kind} {value}, {kind} zeroinitializer, <{len(picks)} x i32> <{lanes}>"
        )


@dataclass(frozen=True)
class Value:
    code: Listing
    name: str

    def __str__(self) -> str:
        return self.name


class Flag(Value):
    def __and__(self, other: Flag) -> Flag:
        return Flag(self.code, self.code.let(f"and i1 {self}, {other}"))

    def __invert__(self) -> Flag:
        return Flag(self.code, self.code.let(f"xor i1 {self}, true"))

    def choose(self, if_set: Index, if_clear: Index) -> Integer:
        return Integer(self.code, self.code.let(f"select i1 {self}, i64 {if_set}, i64 {if_clear}"))


class Integer(Value):
    """A 64-bit index. Division and remainder are for values that are not negative."""

    def _binary(self, instruction: str, other: Index) -> Integer:
        return Integer(self.code, self.code.let(f"{instruction} i64 {self}, {other}"))

    def _compare(self, relation: str, other: Index) -> Flag:
        return Flag(self.code, self.code.let(f"icmp {relation} i64 {self}, {other}"))

    def __add__(self, other: Index) -> Integer:
        return self._binary("add nsw", other)

    def __sub__(self, other: Index) -> Integer:
        return self._binary("sub nsw", other)

    def __mul__(self, other: Index) -> Integer:
        return self._binary("mul nsw", other)

    def __radd__(self, other: int) -> Integer:
        return self + other

    def __rmul__(self, other: int) -> Integer:
        return self * other

    def __floordiv__(self, other: int) -> Integer:
        return self._binary("udiv", other)

    def __mod__(self, other: int) -> Integer:
        return self._binary("urem", other)

    def __lt__(self, other: Index) -> Flag:
        return self._compare("slt", other)

    def __ge__(self, other: Index) -> Flag:
        return self._compare("sge", other)

    def equals(self, other: Index) -> Flag:
        return self._compare("eq", other)

    def at_most(self, limit: Index) -> Integer:
        return (self < limit).choose(self, limit)

    def at_least(self, limit: Index) -> Integer:
        return (self < limit).choose(limit, self)


Index = Integer | int


class Mask(Value):
    def choose(self, if_set: Vector, if_clear: Vector) -> Vector:
        select = f"select {MASK} {self}, {VECTOR} {if_set}, {VECTOR} {if_clear}"
        return Vector(self.code, self.code.let(select))

    def _bits(self) -> str:
        return self.code.let(f"bitcast {MASK} {self} to i{LANES}")

    def any(self) -> Flag:
        return Flag(self.code, self.code.let(f"icmp ne i{LANES} {self._bits()}, 0"))

    def first(self) -> Integer:
        """The lowest lane that is set, or `LANES`."""
        bits = f"i{LANES}"
        lane = self.code.intrinsic(bits, f"cttz.{bits}", (bits, self._bits()), ("i1", 0))
        return Integer(self.code, self.code.let(f"zext {bits} {lane} to i64"))


class Vector(Value):
    """Eight floats. No fast-math flag is ever set, so the order of operations holds."""

    def _operand(self, other: Vector | float) -> Vector:
        return other if isinstance(other, Vector) else self.code.splat(other)

    def _binary(self, instruction: str, other: Vector | float) -> Vector:
        line = f"{instruction} {VECTOR} {self}, {self._operand(other)}"
        return Vector(self.code, self.code.let(line))

    def compare(self, relation: str, other: Vector | float) -> Mask:
        line = f"fcmp {relation} {VECTOR} {self}, {self._operand(other)}"
        return Mask(self.code, self.code.let(line))

    def intrinsic(self, name: str, *others: Vector | float) -> Vector:
        arguments = [(VECTOR, self._operand(value)) for value in (self, *others)]
        return Vector(self.code, self.code.intrinsic(VECTOR, f"{name}.v{LANES}f32", *arguments))

    def __add__(self, other: Vector | float) -> Vector:
        return self._binary("fadd", other)

    def __sub__(self, other: Vector | float) -> Vector:
        return self._binary("fsub", other)

    def __mul__(self, other: Vector | float) -> Vector:
        return self._binary("fmul", other)

    def __truediv__(self, other: Vector | float) -> Vector:
        return self._binary("fdiv", other)

    def __neg__(self) -> Vector:
        return Vector(self.code, self.code.let(f"fneg {VECTOR} {self}"))

    def times_plus(self, factor: Vector | float, addend: Vector | float) -> Vector:
        return self.intrinsic("fmuladd", factor, addend)

    def maximum(self, other: Vector | float) -> Vector:
        """The larger value, or `other` if either is NaN: one instruction, and TVM's rule."""
        return self.compare("ogt", other).choose(self, self._operand(other))

    def minimum(self, other: Vector | float) -> Vector:
        return self.compare("olt", other).choose(self, self._operand(other))

    def permuted(self, picks: Sequence[int]) -> Vector:
        return Vector(self.code, self.code.shuffle(self.name, LANES, picks))

    def first_lanes(self, lanes: int, filler: float) -> Vector:
        """This vector with `filler` in every lane from `lanes` on."""
        flags = ", ".join(f"i1 {int(lane < lanes)}" for lane in range(LANES))
        return Mask(self.code, f"<{flags}>").choose(self, self.code.splat(filler))

    def bits_shifted_left(self, count: int) -> Vector:
        bits = self.code.let(f"bitcast {VECTOR} {self} to {INTEGERS}")
        shifted = self.code.let(f"shl {INTEGERS} {bits}, splat (i32 {count})")
        return Vector(self.code, self.code.let(f"bitcast {INTEGERS} {shifted} to {VECTOR}"))


ELEMENT_TYPES = {"float32": "float", "uint8": "i8", "int32": "i32", "int64": "i64"}


@dataclass(frozen=True)
class Pointer(Value):
    """An address; offsets count elements. No access touches more lanes than it is told."""

    dtype: str = "float32"

    @property
    def _element(self) -> str:
        return ELEMENT_TYPES[self.dtype]

    def __add__(self, offset: Index) -> Pointer:
        line = f"getelementptr {self._element}, ptr {self}, i64 {offset}"
        return Pointer(self.code, self.code.let(line), self.dtype)

    def if_set_else(self, flag: Flag, other: Pointer) -> Pointer:
        return Pointer(
            self.code, self.code.let(f"select i1 {flag}, ptr {self}, ptr {other}"), self.dtype
        )

    def cast(self, dtype: str) -> Pointer:
        return Pointer(self.code, self.name, dtype)

    def _floats(self, count: int) -> str:
        kind = f"<{count} x {self._element}>"
        loaded = self.code.let(f"load {kind}, ptr {self}, align 1")
        if self.dtype == "float32":
            return loaded
        return self.code.let(f"uitofp {kind} {loaded} to <{count} x float>")

    def load(self, lanes: int = LANES, stride: int = 1) -> Vector:
        if stride == 0:
            return self.broadcast()
        if stride == 1:
            picks = [min(lane, lanes) for lane in range(LANES)]
            return Vector(self.code, self.code.shuffle(self._floats(lanes), lanes, picks))
        vector = "zeroinitializer"
        for lane in range(lanes):
            single = (self + lane * stride)._floats(1)
            element = self.code.let(f"extractelement <1 x float> {single}, i32 0")
            vector = self.code.let(f"insertelement {VECTOR} {vector}, float {element}, i32 {lane}")
        return Vector(self.code, vector)

    def broadcast(self) -> Vector:
        return Vector(self.code, self.code.shuffle(self._floats(1), 1, [0] * LANES))

    def store(self, vector: Vector, lanes: int = LANES) -> None:
        narrowed = self.code.shuffle(vector.name, LANES, range(lanes))
        self.code.do(f"store <{lanes} x float> {narrowed}, ptr {self}, align 4")

    def load_integer(self) -> Integer:
        loaded = self.code.let(f"load {self._element}, ptr {self}, align 4")
        if self.dtype != "int64":
            loaded = self.code.let(f"sext {self._element} {loaded} to i64")
        return Integer(self.code, loaded)

    def store_integer(self, value: Index) -> None:
        stored = str(value)
        if self.dtype != "int64":
            stored = self.code.let(f"trunc i64 {value} to {self._element}")
        self.code.do(f"store {self._element} {stored}, ptr {self}, align 4")

    def prefetch(self) -> None:
        """Start loading this line. Any address will do: a prefetch never faults."""
        read = ("i32", 0)
        keep_in_l2 = ("i32", 2)
        data = ("i32", 1)
        self.code.intrinsic("void", "prefetch.p0", ("ptr", self), read, keep_in_l2, data)
