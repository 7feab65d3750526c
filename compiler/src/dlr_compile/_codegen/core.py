"""The processor core that kernels are made for."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace

LINE_BYTES = 64
LINE_FLOATS = LINE_BYTES // 4


@dataclass(frozen=True)
class Core:
    # As LLVM names them.
    triple: str
    cpu: str
    features: str
    # The float32 in one vector register, and how many such registers there are.
    lanes: int
    registers: int
    # The smallest caches among current cores of the kind, so that no block overflows one.
    l1_bytes: int = 32 * 1024
    l2_bytes: int = 256 * 1024
    # Whether one instruction adds four products of bytes to an int32: VNNI, or `sdot`.
    has_byte_dots: bool = False

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86_64")

    @property
    def l1_floats(self) -> int:
        return self.l1_bytes // 4

    @property
    def l2_floats(self) -> int:
        return self.l2_bytes // 4

    @property
    def widens_float16(self) -> bool:
        """Whether an instruction does. Elsewhere LLVM would call a library for each lane."""
        return self.lanes >= 8 or self.triple.startswith("aarch64")


X86_64 = Core("x86_64-unknown-linux-gnu", "x86-64", "", lanes=4, registers=16)
X86_64_V3 = Core("x86_64-unknown-linux-gnu", "x86-64-v3", "", lanes=8, registers=16)
X86_64_V4 = Core(
    "x86_64-unknown-linux-gnu",
    "x86-64-v4",
    # Without this, LLVM may split each vector in two.
    "-prefer-256-bit",
    lanes=16,
    registers=32,
    l2_bytes=1024 * 1024,
)
X86_64_V4_VNNI = replace(
    X86_64_V4, features=f"{X86_64_V4.features},+avx512vnni", has_byte_dots=True
)
AARCH64 = Core("aarch64-unknown-linux-gnu", "generic", "+neon", lanes=4, registers=32)
AARCH64_DOTPROD = replace(AARCH64, features="+neon,+dotprod", has_byte_dots=True)
ARMV7 = Core("armv7-unknown-linux-gnueabihf", "generic", "+neon", lanes=4, registers=16)

_CURRENT: ContextVar[Core] = ContextVar("core")


def current_core() -> Core:
    return _CURRENT.get()


@contextmanager
def generating_for(core: Core) -> Iterator[None]:
    token = _CURRENT.set(core)
    try:
        yield
    finally:
        _CURRENT.reset(token)
