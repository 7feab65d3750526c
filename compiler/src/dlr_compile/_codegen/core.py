"""The processor core that kernels are made for."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass


@dataclass(frozen=True)
class Core:
    # As LLVM names them.
    triple: str
    cpu: str
    features: str
    # The float32 in one vector register, and how many such registers there are.
    lanes: int
    registers: int


X86_64 = Core("x86_64-unknown-linux-gnu", "x86-64", "", lanes=4, registers=16)
X86_64_V3 = Core("x86_64-unknown-linux-gnu", "x86-64-v3", "", lanes=8, registers=16)
AARCH64 = Core("aarch64-unknown-linux-gnu", "generic", "+neon", lanes=4, registers=32)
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
