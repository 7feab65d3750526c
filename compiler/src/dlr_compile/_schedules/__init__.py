"""Kernels that fit an AVX2 core, chosen by rules. See docs/schedules.md."""

from collections.abc import Iterator
from contextlib import contextmanager

from dlr_compile._schedules.codegen.operators import lowering_installed
from dlr_compile._schedules.cpu import has_avx2
from dlr_compile._schedules.rewriter import rewrite_module
from dlr_compile._tvm import tvm

__all__ = ["build_context", "rewrite"]


def rewrite(mod: tvm.IRModule, target: str | tvm.target.Target) -> tvm.IRModule:
    """Replace what the rules cover by generated kernels; other targets get `mod` back.

    The result compiles only in this process, inside `build_context`.
    """
    return rewrite_module(mod) if has_avx2(target) else mod


@contextmanager
def build_context(target: str | tvm.target.Target) -> Iterator[None]:
    """Let `relay.build` and `relay.vm.compile` lower the kernels that `rewrite` inserted."""
    if has_avx2(target):
        with lowering_installed():
            yield
    else:
        yield
