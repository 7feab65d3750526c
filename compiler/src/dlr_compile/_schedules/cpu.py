"""The core that the rules assume, and the targets that have one."""

from dlr_compile._tvm import tvm

LANES = 8
FLOAT_BYTES = 4
LINE_FLOATS = 16

# The smallest caches among current AVX2 cores, so that no block size overflows one.
L1_FLOATS = 32 * 1024 // FLOAT_BYTES
L2_FLOATS = 256 * 1024 // FLOAT_BYTES


def has_avx2(target: str | tvm.target.Target) -> bool:
    target = tvm.target.Target(target)
    if target.kind.name != "llvm":
        return False
    if not str(target.attrs.get("mtriple", "x86_64")).startswith("x86_64"):
        return False
    return bool(tvm.target.codegen.target_has_features(["avx2", "fma"], target))


def ceil_div(count: int, size: int) -> int:
    return -(-count // size)
