"""The aarch64 builds of onnxruntime and LiteRT, in a Python that runs under qemu."""

import hashlib
import json
import os
import sys
from functools import partial
from pathlib import Path

from benches.arm.blocks import Blocks, blocks_of_a_run
from benches.arm.cores import Core
from models import cache, environment
from models.paths import BUILT_MODELS, ROOT

# The file that each peer reads.
FILES = {"onnxruntime": "model.onnx", "LiteRT": "model.tflite"}

_FOLDER = ROOT / "target" / "python-aarch64"
_SYSTEM_LIBRARIES = "/usr/aarch64-linux-gnu/lib"
_PYTHON = "3.11"
_WHEELS = ("onnxruntime==1.32.0", "ai-edge-litert==2.4.1", "numpy==2.4.6")
_KEY = " ".join([_PYTHON, *_WHEELS])


def blocks_of_peer(peer: str, source: Path, case: Path, core: Core) -> Blocks:
    """The blocks of a run of the zoo's model in `source`. They are counted once, and then kept."""

    def count(folder: Path) -> None:
        blocks = blocks_of_a_run(_command(peer, source / FILES[peer], case, core), core)
        (folder / "blocks.json").write_text(json.dumps({it.hex(): blocks[it] for it in blocks}))

    folder = BUILT_MODELS / "arm" / f"{source.name}_{peer}_{core.name}"
    digest = hashlib.sha256((source / FILES[peer]).read_bytes()).hexdigest()
    cache.ensure(folder, f"{_KEY} {core} {digest} {case.name}", count)
    counts = json.loads((folder / "blocks.json").read_text())
    return Blocks({bytes.fromhex(code): runs for code, runs in counts.items()})


def _command(peer: str, model: Path, case: Path, core: Core) -> list[str]:
    """A command that runs the model on one thread, as often as a further argument says."""
    if not cache.is_current(_FOLDER, _KEY):
        _install()
        cache.mark_current(_FOLDER, _KEY)
    root = _FOLDER / core.name
    cache.ensure(root, core.cpuinfo, partial(_describe, core))
    emulator = ["qemu-aarch64", "-L", str(root)]
    python = _FOLDER / "bin" / f"python{_PYTHON}"
    return [*emulator, str(python), "-m", "benches.arm.peer_runs", peer, str(model), str(case)]


def _describe(core: Core, root: Path) -> None:
    """Fills the folder that qemu lays over `/`. The peers crash on this machine's own cpuinfo."""
    (root / "lib").symlink_to(_SYSTEM_LIBRARIES)
    (root / "proc").mkdir()
    entries = (f"processor\t: {number}\n{core.cpuinfo}\n" for number in range(os.cpu_count() or 1))
    (root / "proc" / "cpuinfo").write_text("".join(entries))


def _install() -> None:
    options = ["-qy", "-p", str(_FOLDER), "-c", "conda-forge", "--platform", "linux-aarch64"]
    packages = [f"python={_PYTHON}", "libstdcxx"]
    environment.run(["micromamba", "create", *options, *packages], "micromamba could not run")
    target = ["--target", str(_FOLDER / "lib" / f"python{_PYTHON}" / "site-packages")]
    target += ["--python-version", _PYTHON, "--only-binary=:all:", "--no-deps", "--upgrade"]
    target += [f"--platform=manylinux_2_{minor}_aarch64" for minor in (27, 28)]
    pip = [sys.executable, "-m", "pip", "install", "--quiet", *target, *_WHEELS]
    environment.run(pip, "pip could not install the peers for aarch64")
