"""Platforms that run here, and that have the lanes and registers of each kind of core."""

import re
from dataclasses import replace

import pytest

from dlr_compile._codegen.target import Feature
from dlr_compile._recipes.platforms import X86_64, X86_64_V3


def _like(lanes, registers, features):
    """LLVM splits a vector that is too wide, and spills what has no register."""
    target = replace(X86_64_V3.target, lanes=lanes, registers=registers, features=features)
    return replace(X86_64_V3, target=target)


PLATFORMS = {
    "avx2": X86_64_V3,
    "sse2": X86_64,
    # x86's integer instructions of this width would need AVX-512, so it writes portable IR.
    "wide": _like(16, 32, Feature.FLOAT16_CONVERSION),
    "narrow": _like(4, 32, Feature.SSE2 | Feature.FMA_BY_LANE),
}
on_each_core = pytest.mark.parametrize("platform", PLATFORMS.values(), ids=PLATFORMS)


def variants(model):
    """The kernels of a compiled model as `KIND_VARIANT`, less those that work out sizes."""
    names = (name.removeprefix("dlr_").rpartition("_")[0] for name in model.kernels)
    return sorted(name for name in names if name not in ("measure", "sizes", "shape"))


def kinds(model):
    """As `variants`, but only the kinds. A variant starts with a digit."""
    return sorted(re.sub(r"_\d.*", "", name) for name in variants(model))
