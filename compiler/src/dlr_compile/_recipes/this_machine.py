"""The recipe for a model that will run where it is compiled."""

from pathlib import Path

from dlr_compile._recipes.providers import find_recipe
from dlr_compile._recipes.recipe import Recipe

# What the psABI's levels 2 and 3 add to x86-64, as Linux names it.
_X86_64_V2 = {"cx16", "lahf_lm", "pni", "popcnt", "sse4_1", "sse4_2", "ssse3"}
_X86_64_V3 = _X86_64_V2 | {"abm", "avx", "avx2", "bmi1", "bmi2", "f16c", "fma", "movbe", "xsave"}


def default_recipe(cpuinfo: Path = Path("/proc/cpuinfo")) -> Recipe:
    """Full precision, on the best back end that this processor is known to run."""
    return find_recipe("x86_64_v3_fp32" if _flags(cpuinfo) >= _X86_64_V3 else "x86_64_fp32")


def _flags(cpuinfo: Path) -> set[str]:
    try:
        lines = cpuinfo.read_text().splitlines()
    except OSError:
        return set()
    flags = next((line for line in lines if line.startswith("flags")), "")
    return set(flags.partition(":")[2].split())
