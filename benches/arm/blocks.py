"""Counts the blocks of code that one run of a model executes under qemu."""

import json
import os
import subprocess
import tempfile
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from benches.arm.cores import Core
from compiler.toolkit.dlr_command import dlr_command
from compiler.toolkit.targets import AARCH64, X86_64

INSTRUCTION_BYTES = 4

# How often each basic block ran, by its machine code.
Blocks = Counter[bytes]


def our_command(model: Path, case: Path) -> list[str]:
    """A command that runs the model on one thread, as often as a further argument says."""
    inputs = json.loads((model / "compiled.meta").read_text())["Model"]["Inputs"]
    command = [*dlr_command(AARCH64), "bench", str(model), "--threads", "1"]
    for index, spec in enumerate(inputs):
        command += ["--input", f"{spec['name']}={case}/input_{index}.npy"]
    return [*command, "--iterations"]


def blocks_of_a_run(command: Sequence[str], core: Core) -> Blocks:
    """Counts the blocks of one run, while qemu plays that core.

    It subtracts the counts of a process from those of one with a run more, which leaves out loading
    and warming up.
    """
    with tempfile.TemporaryDirectory() as scratch:
        plugin = Path(scratch, "count_blocks.so")
        X86_64.link(plugin, [Path(__file__).with_name("count_blocks.c")], ["-O2"])
        fewer, more = (_counted([*command, runs], core.emulated, plugin) for runs in ("1", "2"))
    return more - fewer


def instructions(blocks: Blocks) -> int:
    return sum(len(code) // INSTRUCTION_BYTES * runs for code, runs in blocks.items())


def _counted(command: list[str], cpu: str, plugin: Path) -> Blocks:
    report = plugin.with_name("report")
    variables = {**os.environ, "QEMU_CPU": cpu, "QEMU_PLUGIN": f"{plugin},report={report}"}
    # These make two starts of Python execute the same instructions.
    variables |= {
        "PYTHONHASHSEED": "0",
        "PYTHONDONTWRITEBYTECODE": "1",
        "OPENBLAS_NUM_THREADS": "1",
    }
    subprocess.run(command, env=variables, stdout=subprocess.DEVNULL, check=True)
    pieces: dict[int, tuple[bytes, int]] = {}
    for runs, address, code in map(str.split, report.read_text().splitlines()):
        _, earlier = pieces.get(int(address), (b"", 0))
        pieces[int(address)] = (bytes.fromhex(code), earlier + int(runs))
    return _rejoined(pieces)


def _rejoined(pieces: Mapping[int, tuple[bytes, int]]) -> Blocks:
    """Joins the blocks that qemu cut short, given the code and the count at each address."""
    blocks = Blocks()
    entered = Counter({address: runs for address, (_, runs) in pieces.items()})
    for address, (code, _) in sorted(pieces.items()):
        runs = entered[address]
        while not _ends_in_branch(code) and (following := address + len(code)) in pieces:
            entered[following] -= runs
            code += pieces[following][0]
        blocks[code] += runs
    return +blocks


def _ends_in_branch(code: bytes) -> bool:
    """Whether the last instruction is in A64's group of branches and system instructions."""
    return code[-1] >> 2 & 0b111 == 0b101
