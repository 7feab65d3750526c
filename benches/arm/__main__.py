"""Estimates our speed on 64-bit ARM beside onnxruntime's and LiteRT's, for docs/benchmark-rows.md.

The arguments pick some networks by name.
"""

import sys
import tempfile
from pathlib import Path

import dlr_compile
from benches.arm.blocks import Blocks, blocks_of_a_run, our_command
from benches.arm.cores import A72, A76, A710, Core
from benches.arm.cycles import cycles
from benches.arm.peers import FILES, blocks_of_peer
from models.build import build_zoo_sources
from models.errors import exit_status

_FLOAT_ROWS = ((A72, "fp32"), (A76, "fp32"), (A76, "half"))
_INTEGER_ROWS = ((A72, "fp32"), (A76, "fp32"), (A710, "fp32"))
# For each network of the zoo, the core and the precision of each row.
_NETWORKS = {
    "mobilenet_v2": _FLOAT_ROWS,
    "mobilenet_v3_small": _FLOAT_ROWS,
    "efficientnet_b0": _FLOAT_ROWS,
    "resnet18": _FLOAT_ROWS[:2],
    "minilm_dynamic": _FLOAT_ROWS,
    "mobilenet_v2_int8": _INTEGER_ROWS,
    "minilm_quantized": _INTEGER_ROWS,
}


def _main() -> None:
    print(f"| Network | Core | Recipe | dlr | {' | '.join(FILES)} | Ratio |")
    print("|---|---|---|--:|--:|--:|--:|")
    names = sys.argv[1:] or [*_NETWORKS]
    for name, source in zip(names, build_zoo_sources(names), strict=True):
        cases = sorted((source / "cases").iterdir())
        case = cases[len(cases) // 2]
        for core, precision in _NETWORKS[name]:
            recipe = f"{core.back_end}_{precision}"
            ours = cycles(_ours(source, case, recipe, core), core.timings)
            peers = [
                cycles(blocks_of_peer(peer, source, case, core), core.timings)
                if (source / file).exists()
                else None
                for peer, file in FILES.items()
            ]
            cells = " | ".join(f"{it / 1e6:.1f}" if it else "" for it in (ours, *peers))
            ratio = min(filter(None, peers)) / ours
            print(f"| {name} | {core.name} | `{recipe}` | {cells} | {ratio:.2f}x |", flush=True)


def _ours(source: Path, case: Path, recipe: str, core: Core) -> Blocks:
    with tempfile.TemporaryDirectory() as scratch:
        model = Path(scratch, "model")
        dlr_compile.compile(source / "model.onnx", model, recipe=recipe, inputs=case)
        return blocks_of_a_run(our_command(model, case), core)


if __name__ == "__main__":
    sys.exit(exit_status(_main))
