"""The record of a processor that kernels are written for. `_recipes/platforms.py` lists them."""

from dataclasses import dataclass
from enum import Flag, auto

# The size of a cache line.
LINE_BYTES = 64
LINE_FLOATS = LINE_BYTES // 4


class Feature(Flag):
    """The instructions that a kernel may ask for by name. Without any, it writes portable IR."""

    NONE = 0
    # x86's `pmaddwd`, which multiplies int16 and adds the products in pairs.
    SSE2 = auto()
    # x86's `vpmaddubsw` and `vpshufb` on whole registers of bytes, and its saturating packs.
    AVX2 = auto()
    # The same on 512 bits, and x86's moves that truncate each int32 to a byte.
    AVX512 = auto()
    # x86's `vpdpbusd` and `vpdpwssd`, which add products of bytes or of int16 to int32 sums.
    VNNI = auto()
    # Conversions between float16 and float32: x86's F16C, or AArch64's `fcvt` and its kin.
    FLOAT16_CONVERSION = auto()
    # AArch64's `tbx`, which looks bytes up in a table of four registers.
    NEON_TABLES = auto()
    # AArch64's `fmax` and `sqxtn`, which clamp and narrow, and its `smull` and `sadalp`.
    NEON_ARITHMETIC = auto()
    # AArch64's `sdot`, which adds products of bytes to int32 sums.
    DOTPROD = auto()
    # AArch64's `smmla`, which multiplies small matrices of bytes.
    I8MM = auto()
    # AArch64's `fmla` by one lane of a register, so that one load can serve several terms.
    FMA_BY_LANE = auto()
    # 32-bit ARM's `vmull` and `vpadal`, which multiply bytes and add the products in pairs.
    NEON_32 = auto()


@dataclass(frozen=True)
class Target:
    """All that rules and kernels know of a processor."""

    # These three are for LLVM alone, in its own spelling.
    triple: str
    cpu: str
    attributes: str
    features: Feature
    # The number of float32 in one vector register, and the number of such registers.
    lanes: int
    registers: int
    # The smallest caches among current processors of the kind, so that no block overflows one.
    l1_bytes: int = 32 * 1024
    l2_bytes: int = 256 * 1024

    def has(self, feature: Feature) -> bool:
        return feature in self.features

    @property
    def l1_floats(self) -> int:
        return self.l1_bytes // 4

    @property
    def l2_floats(self) -> int:
        return self.l2_bytes // 4

    def whole_vectors(self, count: int) -> int:
        """A number of floats, rounded up to fill whole registers."""
        return count + -count % self.lanes
