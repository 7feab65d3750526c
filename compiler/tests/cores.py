"""Platforms that run here, and that have the lanes and registers of each kind of core."""

from dataclasses import replace

import pytest

from dlr_compile._recipes.platforms import X86_64, X86_64_V3


def _like(lanes, registers):
    """LLVM splits a vector that is too wide, and spills what has no register."""
    return replace(X86_64_V3, core=replace(X86_64_V3.core, lanes=lanes, registers=registers))


PLATFORMS = {"avx2": X86_64_V3, "sse2": X86_64, "wide": _like(16, 32), "narrow": _like(4, 32)}
on_each_core = pytest.mark.parametrize("platform", PLATFORMS.values(), ids=PLATFORMS)


def kinds(model):
    """The kernels of a compiled model, less their numbers and those that work out sizes."""
    names = (name.removeprefix("dlr_").rpartition("_")[0] for name in model.kernels)
    return sorted(name for name in names if name not in ("measure", "sizes", "shape"))
