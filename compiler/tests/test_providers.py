"""The recipes against the manual's table, the disassembler and the psABI."""

import re
import struct
import subprocess
from pathlib import Path

import pytest

from compiler.tests.harness import floats, make_model, node
from dlr_compile import CompileError, recipes
from dlr_compile._export.model import write_model
from dlr_compile._onnx.convert import convert
from dlr_compile._passes.table import run_passes
from dlr_compile._recipes.platforms import X86_64
from dlr_compile._recipes.providers import PROVIDERS, Provider, all_recipes, find_recipe
from dlr_compile._recipes.recipe import Precision, Recipe
from dlr_compile._recipes.this_machine import default_recipe

_PRECISIONS = {
    "x86-64": ["fp32"],
    "x86-64-v3": ["fp32", "int8", "int4"],
    "x86-64-v4": ["fp32", "int8", "int4"],
    "x86-64-v4-vnni": ["fp32", "int8", "int4"],
    "aarch64": ["fp32", "int8", "fp16", "int4"],
    "aarch64-dotprod": ["fp32", "half", "int8", "int4"],
    "aarch64-i8mm": ["fp32", "int8", "int4"],
    "armv7": ["fp32"],
}
# ELF's `e_machine`, and the widest registers that a product of floats uses.
_PROCESSORS = {
    "x86_64_fp32": (62, "%xmm"),
    "x86_64_v3_fp32": (62, "%ymm"),
    "x86_64_v3_int8": (62, "%ymm"),
    "x86_64_v3_int4": (62, "%ymm"),
    "x86_64_v4_fp32": (62, "%zmm"),
    "x86_64_v4_int8": (62, "%zmm"),
    "x86_64_v4_int4": (62, "%zmm"),
    "x86_64_v4_vnni_fp32": (62, "%zmm"),
    "x86_64_v4_vnni_int8": (62, "%zmm"),
    "x86_64_v4_vnni_int4": (62, "%zmm"),
    "aarch64_fp32": (183, ".4s"),
    "aarch64_int8": (183, ".4s"),
    "aarch64_fp16": (183, ".4s"),
    "aarch64_int4": (183, ".4s"),
    "aarch64_dotprod_fp32": (183, ".4s"),
    "aarch64_dotprod_half": (183, ".4s"),
    "aarch64_dotprod_int8": (183, ".4s"),
    "aarch64_dotprod_int4": (183, ".4s"),
    "aarch64_i8mm_fp32": (183, ".4s"),
    "aarch64_i8mm_int8": (183, ".4s"),
    "aarch64_i8mm_int4": (183, ".4s"),
    "armv7_fp32": (40, "q"),
}
_REGISTERS = {62: r"%[xyz]mm", 183: r"\.4s", 40: r"\bq(?=\d)"}
_AVX512 = "avx512f avx512dq avx512cd avx512bw avx512vl"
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
    machine, registers = _PROCESSORS[name]
    platform = find_recipe(name).platform
    model = make_model(node("MatMul", "x w"), {"x": floats(4, 8)}, {"w": floats(8, 64)})
    write_model(run_passes(convert(model, Path()).main), ["x"], platform, "vm", tmp_path)
    library = tmp_path / "compiled.so"
    assert struct.unpack_from("<H", library.read_bytes(), 18) == (machine,)
    objdump = platform.linker.removesuffix("ld") + "objdump"
    code = subprocess.check_output([objdump, "-d", library], text=True)
    assert max(re.findall(_REGISTERS[machine], code)) == registers
    headers = subprocess.check_output([objdump, "-p", library], text=True)
    assert set(re.findall(r"LOAD .* align (\S+)", headers)) == {"2**16"}


def test_a_new_provider_adds_one_recipe_for_each_precision() -> None:
    providers = [Provider("riscv64", {}), Provider("new-core", {Precision.FP16: X86_64})]
    assert all_recipes(providers) == [Recipe("new_core_fp16", X86_64, Precision.FP16)]


def test_an_unsupported_recipe_lists_what_there_is() -> None:
    with pytest.raises(CompileError, match=r"'armv7_int8'; there are: x86_64_fp32, .*armv7_fp32"):
        find_recipe("armv7_int8")


@pytest.mark.parametrize(
    ("missing", "expected"),
    [
        ("aes", "x86_64_v4_vnni_fp32"),
        ("avx512_vnni", "x86_64_v4_fp32"),
        *((flag, "x86_64_v3_fp32") for flag in _AVX512.split()),
        *((flag, "x86_64_fp32") for flag in ("avx2", "fma", "bmi2", "movbe", "sse4_2")),
    ],
)
def test_the_default_needs_all_of_its_level(missing: str, expected: str, tmp_path: Path) -> None:
    flags = " ".join(
        flag for flag in f"{_HASWELL} {_AVX512} avx512_vnni".split() if flag != missing
    )
    (tmp_path / "cpuinfo").write_text(f"processor\t: 0\nflags\t\t: {flags}\nvmx flags\t: ept\n")
    assert default_recipe(tmp_path / "cpuinfo").name == expected


def test_an_unknown_processor_gets_the_baseline(tmp_path: Path) -> None:
    assert default_recipe(tmp_path / "absent").name == "x86_64_fp32"


def test_the_default_agrees_with_the_c_compiler_about_this_machine() -> None:
    command = ["cc", "-march=native", "-dM", "-E", "-xc", "/dev/null"]
    macros = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    level = "_v4" if "__AVX512VL__" in macros else "_v3" if "__AVX2__" in macros else ""
    assert default_recipe().name.startswith(f"x86_64{level}_")
