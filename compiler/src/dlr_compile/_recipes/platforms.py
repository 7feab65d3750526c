"""The back ends, and the tools that each needs. To add one, list it in `BACK_ENDS`."""

import os
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from dlr_compile._codegen.target import Feature, Target
from dlr_compile._errors import CompileError
from dlr_compile._prerequisites import find_c_compiler, find_linker


@dataclass(frozen=True)
class Platform:
    """A back end: a kind of processor, and the tools that build for it."""

    name: str
    # The architecture as Rust and QEMU spell it.
    architecture: str
    # The triple and the other options of TVM's target string, for the models that TVM compiles.
    triple: str
    options: str
    linker: str
    # Our kernels need no C compiler. It builds the program that checks them.
    c_compiler: str
    target: Target
    # The precisions that it has a recipe for.
    precisions: tuple[str, ...] = ("fp32",)
    # The flags of /proc/cpuinfo that an x86-64 machine must have to run its kernels.
    cpu_flags: frozenset[str] = frozenset()
    # The extensions that a runtime asks of the CPU before it takes a fleet's variant, named as
    # Rust's target features. Those that they imply are left out.
    needs: tuple[str, ...] = ()

    @property
    def tvm_target(self) -> str:
        return f"llvm -mtriple={self.triple} {self.options}"

    def with_half_arithmetic(self) -> "Platform":
        """An AArch64 back end with the extension that computes in float16."""
        target = replace(self.target, attributes=f"{self.target.attributes},+fullfp16")
        options = f"{self.options},+fullfp16"
        return replace(self, options=options, target=target, needs=(*self.needs, "fp16"))

    def require_tools(self) -> None:
        """Fails without the programs that compiling needs. An ARM check that lacks one warns."""
        if self.architecture == "x86_64":
            self.require_c_compiler()
        self.require_linker()

    def require_linker(self) -> str:
        return find_linker(self.linker)

    def require_c_compiler(self) -> str:
        return find_c_compiler(self.c_compiler)

    def run_c_compiler(self, arguments: Sequence[str]) -> subprocess.CompletedProcess[str]:
        command = [self.require_c_compiler(), *arguments]
        # If it is interrupted, its temporary files go with this folder.
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            variables = {**os.environ, "TMPDIR": scratch}
            return subprocess.run(
                command, env=variables, capture_output=True, text=True, check=False
            )

    def link(self, library: Path, sources: Sequence[Path], options: Sequence[str] = ()) -> None:
        """Builds a library with the system's C runtime, as the users of TVM's compiler do."""
        arguments = ["-shared", "-fPIC", "-o", str(library), *map(str, sources), *options]
        if self.architecture != "x86_64":
            # ARM machines have pages of up to 64 KiB, and some linkers assume 4 KiB.
            arguments.append("-Wl,-z,max-page-size=65536")
        result = self.run_c_compiler(arguments)
        if result.returncode != 0:
            raise CompileError(f"{self.c_compiler} could not link {library.name}:\n{result.stderr}")


X86_64 = Platform(
    name="x86-64",
    architecture="x86_64",
    triple="x86_64-linux-gnu",
    options="-mcpu=x86-64",
    linker="ld",
    c_compiler="cc",
    target=Target("x86_64-unknown-linux-gnu", "x86-64", "", Feature.SSE2, lanes=4, registers=16),
)
X86_64_V3 = replace(
    X86_64,
    name="x86-64-v3",
    options="-mcpu=x86-64-v3",
    target=replace(
        X86_64.target,
        cpu="x86-64-v3",
        features=Feature.SSE2 | Feature.AVX2 | Feature.FLOAT16_CONVERSION,
        lanes=8,
    ),
    precisions=("fp32", "int8", "int4"),
    # What the psABI's levels 2 and 3 add.
    cpu_flags=frozenset({"cx16", "lahf_lm", "pni", "popcnt", "sse4_1", "sse4_2", "ssse3"})
    | {"abm", "avx", "avx2", "bmi1", "bmi2", "f16c", "fma", "movbe", "xsave"},
    needs=("avx2", "bmi1", "bmi2", "f16c", "fma", "lzcnt", "movbe"),
)
X86_64_V4 = replace(
    X86_64_V3,
    name="x86-64-v4",
    options="-mcpu=x86-64-v4",
    target=replace(
        X86_64_V3.target,
        cpu="x86-64-v4",
        # Without this, LLVM may split each vector in two.
        attributes="-prefer-256-bit",
        features=X86_64_V3.target.features | Feature.AVX512,
        lanes=16,
        registers=32,
        l2_bytes=1024 * 1024,
    ),
    cpu_flags=X86_64_V3.cpu_flags | {"avx512bw", "avx512cd", "avx512dq", "avx512f", "avx512vl"},
    needs=(*X86_64_V3.needs, "avx512bw", "avx512cd", "avx512dq", "avx512f", "avx512vl"),
)
X86_64_V4_VNNI = replace(
    X86_64_V4,
    name="x86-64-v4-vnni",
    options=f"{X86_64_V4.options} -mattr=+avx512vnni",
    target=replace(
        X86_64_V4.target,
        attributes=f"{X86_64_V4.target.attributes},+avx512vnni",
        features=X86_64_V4.target.features | Feature.VNNI,
    ),
    cpu_flags=X86_64_V4.cpu_flags | {"avx512_vnni"},
    needs=(*X86_64_V4.needs, "avx512vnni"),
)
AARCH64 = Platform(
    name="aarch64",
    architecture="aarch64",
    triple="aarch64-linux-gnu",
    options="-mattr=+neon",
    linker="aarch64-linux-gnu-ld",
    c_compiler="aarch64-linux-gnu-gcc",
    target=Target(
        "aarch64-unknown-linux-gnu",
        "generic",
        "+neon",
        Feature.NEON_TABLES
        | Feature.FMA_BY_LANE
        | Feature.NEON_ARITHMETIC
        | Feature.FLOAT16_CONVERSION,
        lanes=4,
        registers=32,
    ),
    precisions=("fp32", "int8", "fp16", "int4"),
    needs=("neon",),
)
AARCH64_DOTPROD = replace(
    AARCH64,
    name="aarch64-dotprod",
    options="-mattr=+neon,+dotprod",
    target=replace(
        AARCH64.target,
        attributes="+neon,+dotprod",
        features=AARCH64.target.features | Feature.DOTPROD,
    ),
    precisions=("fp32", "half", "int8", "int4"),
    needs=("neon", "dotprod"),
)
AARCH64_I8MM = replace(
    AARCH64_DOTPROD,
    name="aarch64-i8mm",
    options=f"{AARCH64_DOTPROD.options},+i8mm",
    target=replace(
        AARCH64_DOTPROD.target,
        attributes=f"{AARCH64_DOTPROD.target.attributes},+i8mm",
        features=AARCH64_DOTPROD.target.features | Feature.I8MM,
    ),
    precisions=("fp32", "int8", "int4"),
    needs=(*AARCH64_DOTPROD.needs, "i8mm"),
)
ARMV7 = Platform(
    name="armv7",
    architecture="arm",
    # Without a vendor LLVM misreads the triple, and calls libgcc in the wrong convention.
    triple="armv7-unknown-linux-gnueabihf",
    options="-mattr=+neon -mfloat-abi=hard",
    linker="arm-linux-gnueabihf-ld",
    c_compiler="arm-linux-gnueabihf-gcc",
    target=Target(
        "armv7-unknown-linux-gnueabihf", "generic", "+neon", Feature.NEON_32, lanes=4, registers=16
    ),
    needs=("neon",),
)

# Within an architecture, a faster back end comes after a slower one.
BACK_ENDS = (
    X86_64,
    X86_64_V3,
    X86_64_V4,
    X86_64_V4_VNNI,
    AARCH64,
    AARCH64_DOTPROD,
    AARCH64_I8MM,
    ARMV7,
)
# The back ends that TVM's own compiler builds models for, by name.
PLATFORMS = {platform.name: platform for platform in (X86_64, X86_64_V3, AARCH64, ARMV7)}
