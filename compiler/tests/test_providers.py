"""The recipes against the manual's table, LLVM, the linker and the psABI."""

import struct
import subprocess
from pathlib import Path

import pytest

from dlr_compile import CompileError, recipes
from dlr_compile._recipes.platforms import X86_64
from dlr_compile._recipes.providers import PROVIDERS, Provider, all_recipes, find_recipe
from dlr_compile._recipes.recipe import Precision, Recipe
from dlr_compile._recipes.this_machine import default_recipe
from dlr_compile._tvm import tvm

_PRECISIONS = {
    "x86-64": ["fp32"],
    "x86-64-v3": ["fp32", "int8"],
    "aarch64": ["fp32", "int8", "fp16"],
    "armv7": ["fp32"],
}
# ELF's `e_machine`, and which of the optional features the kernels may use.
_PROCESSORS = {
    "x86_64_fp32": (62, set()),
    "x86_64_v3_fp32": (62, {"avx2", "fma"}),
    "x86_64_v3_int8": (62, {"avx2", "fma"}),
    "aarch64_fp32": (183, {"neon"}),
    "aarch64_int8": (183, {"neon"}),
    "aarch64_fp16": (183, {"neon", "fullfp16"}),
    "armv7_fp32": (40, {"neon"}),
}
_OPTIONAL_FEATURES = ("avx2", "fma", "avx512f", "neon", "fullfp16", "dotprod")
_HASWELL = (
    "fpu sse sse2 pni ssse3 fma cx16 sse4_1 sse4_2 movbe popcnt aes xsave avx f16c lahf_lm abm "
    "bmi1 avx2 bmi2 erms"
)


def test_the_recipes_are_named_after_back_end_and_precision() -> None:
    assert recipes() == list(_PROCESSORS)


@pytest.mark.parametrize("precision", Precision)
@pytest.mark.parametrize("back_end", _PRECISIONS)
def test_a_back_end_has_the_documented_precisions(back_end: str, precision: Precision) -> None:
    (provider,) = (each for each in PROVIDERS if each.name == back_end)
    documented = precision.value in _PRECISIONS[back_end]
    assert [each.value for each in provider.precisions()] == _PRECISIONS[back_end]
    assert provider.supports(precision) == documented
    recipe = provider.create(precision)
    assert (recipe and recipe.precision) == (precision if documented else None)


@pytest.mark.parametrize("name", _PROCESSORS)
def test_a_recipe_compiles_and_links_for_its_processor(name: str, tmp_path: Path) -> None:
    machine, features = _PROCESSORS[name]
    platform = find_recipe(name).platform
    target = tvm.target.Target(platform.target)
    enabled = tvm.target.codegen.llvm_get_cpu_features(target)
    assert {feature for feature in _OPTIONAL_FEATURES if feature in enabled} == features

    empty = tvm.tir.PrimFunc([], tvm.tir.Evaluate(0)).with_attr("global_symbol", "empty")
    tvm.build(empty, target=target).save(str(tmp_path / "empty.o"))
    platform.link(tmp_path / "empty.so", [tmp_path / "empty.o"])
    assert struct.unpack_from("<H", (tmp_path / "empty.so").read_bytes(), 18) == (machine,)


def test_a_new_provider_adds_one_recipe_for_each_precision() -> None:
    providers = [Provider("riscv64", {}), Provider("new-core", {Precision.FP16: X86_64})]
    assert all_recipes(providers) == [Recipe("new_core_fp16", X86_64, Precision.FP16)]


def test_an_unsupported_recipe_lists_what_there_is() -> None:
    with pytest.raises(CompileError, match=r"'armv7_int8'; there are: x86_64_fp32, .*armv7_fp32"):
        find_recipe("armv7_int8")


@pytest.mark.parametrize(
    ("missing", "expected"),
    [
        ("aes", "x86_64_v3_fp32"),
        *((flag, "x86_64_fp32") for flag in ("avx2", "fma", "bmi2", "movbe", "sse4_2")),
    ],
)
def test_the_default_needs_all_of_its_level(missing: str, expected: str, tmp_path: Path) -> None:
    flags = " ".join(flag for flag in _HASWELL.split() if flag != missing)
    (tmp_path / "cpuinfo").write_text(f"processor\t: 0\nflags\t\t: {flags}\nvmx flags\t: ept\n")
    assert default_recipe(tmp_path / "cpuinfo").name == expected


def test_an_unknown_processor_gets_the_baseline(tmp_path: Path) -> None:
    assert default_recipe(tmp_path / "absent").name == "x86_64_fp32"


def test_the_default_agrees_with_the_c_compiler_about_this_machine() -> None:
    command = ["cc", "-march=native", "-dM", "-E", "-xc", "/dev/null"]
    macros = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert default_recipe().name == ("x86_64_v3_fp32" if "__AVX2__" in macros else "x86_64_fp32")
