"""Quantises vectors of floats, with the rounding and the saturation of the node `Quantise`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from dlr_compile._codegen.integers import Integers
from dlr_compile._codegen.scalar import Scalar
from dlr_compile._codegen.target import Feature
from dlr_compile._codegen.vector import Vector
from dlr_compile._codegen.vector_math import ROUNDER, ROUNDER_BITS
from dlr_compile._dtypes import item_bytes, limits
from dlr_compile._kernels.formula import Term, apply
from dlr_compile._plan.kernel import Kernel
from dlr_compile._plan.view import View


@dataclass(frozen=True)
class Quantisation:
    """A constant scale and zero point, as terms of a formula, where even a byte is a float."""

    dtype: str
    scale: float
    zero_point: int

    def dequantised(self, value: Term) -> Term:
        return apply("multiply", apply("subtract", value, self.zero_point), self.scale)

    def quantised(self, value: Term) -> Term:
        low, high = (it - self.zero_point for it in limits(self.dtype))
        steps = apply("divide", value, self.scale)
        inside = apply("minimum", apply("where", apply("less", low, steps), steps, low), high)
        return apply("subtract", apply("add", inside, ROUNDER), ROUNDER - self.zero_point)


@dataclass(frozen=True)
class Requantisation:
    """The last step of an integer kernel, which turns floats into bytes."""

    # Each has one element. Even constant ones are loaded, so that more layers share a kernel.
    scale: View
    zero_point: View

    @property
    def dtype(self) -> str:
        return self.zero_point.dtype

    def apply(self, code: Kernel, values: Sequence[Vector], is_bounded: bool) -> Integers:
        """Quantises up to four vectors into one of bytes, which may have spare lanes at its end.

        `is_bounded` says that the values are numbers within the range of int32.
        """
        with code.in_prologue():
            zero_point = code.read(self.zero_point).get().cast("int16")
        steps = values
        if not self.scale.is_constant or self.scale.array().item() != 1:
            with code.in_prologue():
                scale = code.read(self.scale).broadcast()
            steps = [it / scale for it in values]
            is_bounded = False
        if code.target.has(Feature.AVX2):
            # The conversion rounds NaN, and all that is out of range, to the lowest int32.
            steps = [it if is_bounded else it.lowered_to(2.0**15) for it in steps]
            return self._packed(steps, zero_point)
        if code.target.has(Feature.NEON_ARITHMETIC):
            # This maximum turns NaN into a number that saturates to the lowest byte.
            steps = [it if is_bounded else it.intrinsic("maxnum", -(2.0**15)) for it in steps]
            return self._narrowed(steps, zero_point)
        low, high = (code.splat(it - zero_point.cast("float32")) for it in limits(self.dtype))
        inside = [it.compare("ogt", low).choose(it, low).lowered_to(high) for it in steps]
        whole = Integers.joined([Integers.bits_of(it + ROUNDER) for it in inside])
        return whole.cast(self.dtype) + zero_point.cast(self.dtype)

    def _packed(self, steps: Sequence[Vector], zero_point: Scalar) -> Integers:
        """Narrows with x86's packs, which saturate, and work within each 128 bits of a register."""
        lanes = steps[0].code.lanes
        whole = [*map(_rounded_on_x86, steps)]
        a, b, c, d = (whole * 4)[:4]

        def pack(name: str, x: Integers, y: Integers, dtype: str) -> Integers:
            return x.call(
                {8: f"x86.avx2.{name}", 16: f"x86.avx512.{name}.512"}[lanes], y, dtype=dtype
            )

        words = (pack("packssdw", x, y, "int16") for x, y in ((a, b), (c, d)))
        low, high = (it.call(f"sadd.sat.v{it.count}i16", it.like(zero_point)) for it in words)
        mixed = pack("packuswb" if self.dtype == "uint8" else "packsswb", low, high, self.dtype)
        order = [part + vector for vector in range(4) for part in range(0, lanes, 4)]
        return mixed.reinterpret("int32").picked(order).reinterpret(self.dtype)

    def _narrowed(self, steps: Sequence[Vector], zero_point: Scalar) -> Integers:
        """Narrows with NEON's saturating moves. Adding rounds faster than converting would."""
        code = steps[0].code
        offset = ROUNDER_BITS - zero_point.cast("int32")

        def narrow(name: str, wide: Integers, dtype: str) -> Integers:
            result = replace(wide, dtype=dtype)
            name = f"aarch64.neon.{name}.v{wide.count}i{8 * item_bytes(dtype)}"
            return replace(result, name=code.intrinsic(result.kind, name, (wide.kind, wide)))

        # The bits rise with the float, so a sum that is too large to be exact still saturates.
        bits = (Integers.bits_of(it + ROUNDER) for it in steps)
        words = [
            narrow("sqxtn", it.call("ssub.sat.v4i32", it.like(offset)), "int16") for it in bits
        ]
        a, b, c, d = (words * 4)[:4]
        name = "sqxtun" if self.dtype == "uint8" else "sqxtn"
        pairs = (Integers.joined(pair) for pair in ((a, b), (c, d)))
        return Integers.joined([narrow(name, it, self.dtype) for it in pairs])


def _rounded_on_x86(vector: Vector) -> Integers:
    """The nearest int32 in each lane, by `cvtps2dq`."""
    code = vector.code
    kind = f"<{code.lanes} x i32>"
    if code.target.has(Feature.AVX512):
        every_lane, current_rounding = ("i16", -1), ("i32", 4)
        others = [(kind, "poison"), every_lane, current_rounding]
        name = code.intrinsic(kind, "x86.avx512.mask.cvtps2dq.512", (vector.kind, vector), *others)
    else:
        name = code.intrinsic(kind, "x86.avx.cvt.ps2dq.256", (vector.kind, vector))
    return Integers(code, name, "int32", code.lanes)
