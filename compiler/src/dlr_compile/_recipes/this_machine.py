"""The recipe for a model that will run where it is compiled."""

from pathlib import Path

from dlr_compile._recipes.platforms import Platform
from dlr_compile._recipes.providers import find_recipe
from dlr_compile._recipes.recipe import Recipe

# What the psABI's levels 2 to 4 add to x86-64, as Linux names it.
_X86_64_V2 = {"cx16", "lahf_lm", "pni", "popcnt", "sse4_1", "sse4_2", "ssse3"}
_X86_64_V3 = _X86_64_V2 | {"abm", "avx", "avx2", "bmi1", "bmi2", "f16c", "fma", "movbe", "xsave"}
_X86_64_V4 = _X86_64_V3 | {"avx512bw", "avx512cd", "avx512dq", "avx512f", "avx512vl"}
_NEEDS = {
    "x86-64-v3": _X86_64_V3,
    "x86-64-v4": _X86_64_V4,
    "x86-64-v4-vnni": _X86_64_V4 | {"avx512_vnni"},
}
_CPUINFO = Path("/proc/cpuinfo")


def default_recipe(cpuinfo: Path = _CPUINFO) -> Recipe:
    """Full precision, on the best back end that this processor is known to run."""
    back_ends = ("x86_64_v4_vnni", "x86_64_v4", "x86_64_v3", "x86_64")
    best_first = (find_recipe(f"{name}_fp32") for name in back_ends)
    return next(recipe for recipe in best_first if not missing_features(recipe.platform, cpuinfo))


def missing_features(platform: Platform, cpuinfo: Path = _CPUINFO) -> list[str]:
    """What an x86-64 platform needs, and this processor lacks."""
    return sorted(_NEEDS.get(platform.name, set()) - _flags(cpuinfo))


def _flags(cpuinfo: Path) -> set[str]:
    try:
        lines = cpuinfo.read_text().splitlines()
    except OSError:
        return set()
    flags = next((line for line in lines if line.startswith("flags")), "")
    return set(flags.partition(":")[2].split())
