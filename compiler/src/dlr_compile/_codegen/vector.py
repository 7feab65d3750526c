"""One register of float32, whose Python operators append instructions to a listing."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from dlr_compile._codegen.listing import Listing
from dlr_compile._codegen.scalar import Operand, Scalar, scalar
from dlr_compile._codegen.target import Feature

# The number of lanes that count, from the first. A scalar out of range is clamped.
Lanes = int | Scalar


@dataclass(frozen=True)
class Mask:
    code: Listing
    name: str

    def __str__(self) -> str:
        return self.name

    @property
    def kind(self) -> str:
        return f"<{self.code.lanes} x i1>"

    def choose(self, if_set: Vector, if_clear: Vector) -> Vector:
        operands = f"{if_set.kind} {if_set}, {if_set.kind} {if_clear}"
        return Vector(self.code, self.code.let(f"select {self.kind} {self}, {operands}"))

    def _bits(self) -> str:
        return self.code.let(f"bitcast {self.kind} {self} to i{self.code.lanes}")

    def any(self) -> Scalar:
        line = f"icmp ne i{self.code.lanes} {self._bits()}, 0"
        return Scalar(self.code, self.code.let(line), "bool")

    def first(self) -> Scalar:
        """The lowest lane that is set, or the number of lanes."""
        bits = f"i{self.code.lanes}"
        lane = self.code.intrinsic(bits, f"cttz.{bits}", (bits, self._bits()), ("i1", 0))
        return Scalar(self.code, self.code.let(f"zext {bits} {lane} to i64"), "int64", True)


@dataclass(frozen=True)
class Vector:
    """A register of float32. No fast-math flag is ever set, so the order of operations holds."""

    code: Listing
    name: str

    def __str__(self) -> str:
        return self.name

    @staticmethod
    def of_bits(code: Listing, words: str) -> Vector:
        line = f"bitcast <{code.lanes} x i32> {words} to <{code.lanes} x float>"
        return Vector(code, code.let(line))

    @property
    def kind(self) -> str:
        return f"<{self.code.lanes} x float>"

    def like(self, other: Vector | float) -> Vector:
        return other if isinstance(other, Vector) else splat(self.code, other)

    def _binary(self, instruction: str, other: Vector | float) -> Vector:
        line = f"{instruction} {self.kind} {self}, {self.like(other)}"
        return Vector(self.code, self.code.let(line))

    def compare(self, relation: str, other: Vector | float) -> Mask:
        """Compares each lane. `relation` is one of those of LLVM's `fcmp`."""
        return Mask(self.code, self._binary(f"fcmp {relation}", other).name)

    def intrinsic(self, name: str, *others: Vector | float) -> Vector:
        arguments = [(self.kind, self.like(value)) for value in (self, *others)]
        result = self.code.intrinsic(self.kind, f"{name}.v{self.code.lanes}f32", *arguments)
        return Vector(self.code, result)

    def __add__(self, other: Vector | float) -> Vector:
        return self._binary("fadd", other)

    def __sub__(self, other: Vector | float) -> Vector:
        return self._binary("fsub", other)

    def __mul__(self, other: Vector | float) -> Vector:
        return self._binary("fmul", other)

    def __truediv__(self, other: Vector | float) -> Vector:
        return self._binary("fdiv", other)

    def __neg__(self) -> Vector:
        return Vector(self.code, self.code.let(f"fneg {self.kind} {self}"))

    def times_plus(self, factor: Vector | float, addend: Vector | float) -> Vector:
        return self.intrinsic("fmuladd", factor, addend)

    def raised_to(self, other: Vector | float) -> Vector:
        """The larger value, or this one if either is NaN: one instruction."""
        return self.compare("olt", other).choose(self.like(other), self)

    def lowered_to(self, other: Vector | float) -> Vector:
        return self.compare("ogt", other).choose(self.like(other), self)

    def maximum(self, other: Vector | float) -> Vector:
        """The larger value, or NaN if either is one, as for `minimum`."""
        if self.code.target.has(Feature.NEON_ARITHMETIC):
            return self.intrinsic("maximum", other)
        return self.raised_to(other)._or_nan_of(other)

    def minimum(self, other: Vector | float) -> Vector:
        if self.code.target.has(Feature.NEON_ARITHMETIC):
            return self.intrinsic("minimum", other)
        return self.lowered_to(other)._or_nan_of(other)

    def _or_nan_of(self, other: Vector | float) -> Vector:
        if not isinstance(other, Vector):
            return self.like(other) if math.isnan(other) else self
        return other.compare("uno", 0.0).choose(other, self)

    def permuted(self, picks: Sequence[int]) -> Vector:
        return Vector(self.code, shuffle(self.code, self.name, self.code.lanes, picks))

    def lane(self, index: int) -> Scalar:
        line = f"extractelement {self.kind} {self}, i32 {index}"
        return Scalar(self.code, self.code.let(line), "float32")

    def filled_from(self, lanes: Lanes, filler: float) -> Vector:
        """This vector with `filler` in every lane from `lanes` on."""
        if isinstance(lanes, int) and lanes == self.code.lanes:
            return self
        return first_lanes(self.code, lanes).choose(self, self.like(filler))

    def on_bits(self, instruction: str, number: int) -> Vector:
        """An integer instruction on the bits of each lane."""
        words = f"<{self.code.lanes} x i32>"
        bits = self.code.let(f"bitcast {self.kind} {self} to {words}")
        result = self.code.let(f"{instruction} {words} {bits}, splat (i32 {number})")
        return Vector.of_bits(self.code, result)


def splat(code: Listing, value: Operand) -> Vector:
    return Vector(code, _repeated(code, scalar(code, value, "float32")))


def _repeated(code: Listing, value: Scalar) -> str:
    if not value.name.startswith("%"):
        return f"splat ({value.kind} {value})"
    kind = f"<{code.lanes} x {value.kind}>"
    first = code.let(f"insertelement {kind} poison, {value.kind} {value}, i32 0")
    picks = f"<{code.lanes} x i32> zeroinitializer"
    return code.let(f"shufflevector {kind} {first}, {kind} poison, {picks}")


def first_lanes(code: Listing, lanes: Lanes) -> Mask:
    count = scalar(code, lanes).clamp(0, code.lanes).cast("int32")
    positions = ", ".join(f"i32 {lane}" for lane in range(code.lanes))
    line = f"icmp slt <{code.lanes} x i32> <{positions}>, {_repeated(code, count)}"
    return Mask(code, code.let(line))


def shuffle(
    code: Listing,
    value: str,
    width: int,
    picks: Sequence[int],
    element: str = "float",
    second: str = "zeroinitializer",
) -> str:
    """Picks lanes of a vector of `width` lanes, and from `width` on, those of a second one."""
    if list(picks) == list(range(width)):
        return value
    kind = f"<{width} x {element}>"
    lanes = ", ".join(f"i32 {pick}" for pick in picks)
    return code.let(
        f"shufflevector {kind} {value}, {kind} {second}, <{len(picks)} x i32> <{lanes}>"
    )


def transposed(rows: Sequence[Vector]) -> list[Vector]:
    """Transposes a square block of vectors."""
    code = rows[0].code
    lanes = code.lanes
    vectors = list(rows)
    # The two innermost steps interleave within each 128 bits, and the others swap whole parts.
    steps = [(1, [0, lanes, 1, lanes + 1], 2), (2, [0, 1, lanes, lanes + 1], 2)]
    for distance, pattern, skip in steps:
        low = [part + pick for part in range(0, lanes, 4) for pick in pattern]
        _exchange(vectors, distance, low, [pick + skip for pick in low])
    vectors = [vectors[row & ~3 | (row & 1) << 1 | (row & 2) >> 1] for row in range(lanes)]
    distance = 4
    while distance < lanes:
        low = [lanes + lane - distance if lane & distance else lane for lane in range(lanes)]
        _exchange(vectors, distance, low, [pick + distance for pick in low])
        distance *= 2
    return vectors


def lane_sums(vectors: Sequence[Vector]) -> Vector:
    """A vector whose lane N is the sum of all the lanes of `vectors[N]`, or 0 if there is none."""
    code = vectors[0].code
    lanes = code.lanes
    rows = [*vectors, *[splat(code, 0.0)] * (lanes - len(vectors))]
    while distance := len(rows) // 2:
        low = [lanes + lane - distance if lane & distance else lane for lane in range(lanes)]
        _exchange(rows, distance, low, [pick + distance for pick in low])
        rows = [rows[row] + rows[row + distance] for row in range(distance)]
    return rows[0]


def _exchange(vectors: list[Vector], distance: int, low: list[int], high: list[int]) -> None:
    code = vectors[0].code
    for row in range(len(vectors)):
        if not row & distance:
            first = vectors[row].name
            second = vectors[row + distance].name
            for target, picks in ((row, low), (row + distance, high)):
                mixed = shuffle(code, first, code.lanes, picks, second=second)
                vectors[target] = Vector(code, mixed)
