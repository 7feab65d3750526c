"""Estimates cycles with llvm-mca, which knows a core's pipelines but has no caches."""

import re
import subprocess
from collections.abc import Sequence

from benches.arm.blocks import INSTRUCTION_BYTES, Blocks
from models import cache, environment
from models.paths import ROOT

_PACKAGE = "llvm-tools=22.1"
_FOLDER = ROOT / "target" / "llvm"
_TARGET = "-mattr=+all"
_ITERATIONS = 20


def cycles(blocks: Blocks, core: str) -> float:
    """Estimates a run's cycles. Each block is timed as a loop of its own, as the hot ones are."""
    each = block_cycles(list(blocks), core)
    return sum(cost * runs for cost, runs in zip(each, blocks.values(), strict=True))


def block_cycles(blocks: Sequence[bytes], core: str) -> list[float]:
    regions = "".join(f"# LLVM-MCA-BEGIN\n{text}\n# LLVM-MCA-END\n" for text in listings(blocks))
    options = [f"-mcpu={core}", f"-iterations={_ITERATIONS}", "-call-latency=1"]
    options += ["-all-views=false", "-summary-view", "-skip-unsupported-instructions=lack-sched"]
    report = _run("llvm-mca", ["-mtriple=aarch64", *options], regions)
    return [int(total) / _ITERATIONS for total in re.findall(r"Total Cycles: +(\d+)", report)]


def listings(blocks: Sequence[bytes]) -> list[str]:
    numbers = " ".join(f"{byte:#x}" for byte in b"".join(blocks))
    lines = iter(_run("llvm-mc", ["-triple=aarch64", "--disassemble"], numbers).splitlines())
    return ["\n".join(next(lines) for _ in code[::INSTRUCTION_BYTES]) for code in blocks]


def _run(tool: str, options: Sequence[str], text: str) -> str:
    if not cache.is_current(_FOLDER, _PACKAGE):
        command = ["micromamba", "create", "-qy", "-p", str(_FOLDER), "-c", "conda-forge", _PACKAGE]
        environment.run(command, f"micromamba could not install {_PACKAGE}")
        cache.mark_current(_FOLDER, _PACKAGE)
    command = [str(_FOLDER / "bin" / tool), _TARGET, *options]
    return subprocess.run(command, input=text, capture_output=True, text=True, check=True).stdout
