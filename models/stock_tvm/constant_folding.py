"""Saves compile time: TVM folds each constant by compiling a kernel, the same few many times."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from unittest import mock

from models.stock_tvm.api import relay, tvm

_BUILD_FOR_INTERPRETER = "relay.backend.build"


@contextmanager
def quick_constant_folding() -> Iterator[None]:
    """Reuse the kernels that fold constants. The compiled model is the same."""
    te_compiler = relay.backend.te_compiler
    build = tvm.get_global_func(_BUILD_FOR_INTERPRETER)
    built: dict[int, tuple[tvm.IRModule, tvm.runtime.Module]] = {}

    def build_once(module: tvm.IRModule, *targets: tvm.target.Target) -> tvm.runtime.Module:
        key = tvm.ir.structural_hash(module)
        if key not in built or not tvm.ir.structural_equal(built[key][0], module):
            built[key] = module, build(module, *targets)
        return built[key][1]

    tvm.register_func(_BUILD_FOR_INTERPRETER, build_once, override=True)
    try:
        # Lowering rereads TVM's whole build configuration for every dimension.
        with mock.patch.object(te_compiler, "libinfo", functools.cache(te_compiler.libinfo)):
            yield
    finally:
        tvm.register_func(_BUILD_FOR_INTERPRETER, build, override=True)
