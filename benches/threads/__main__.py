"""Estimates how the zoo's models divide among 4 to 16 threads, for docs/benchmark-rows.md.

The arguments pick some models by name, and each then also shows the kernels that divide worst.
"""

import math
import sys
from collections import defaultdict
from collections.abc import Sequence

from compiler.toolkit.cases import read_arrays
from compiler.toolkit.tasks import Division, divisions
from models.build import build_zoo_sources
from models.catalogue import ZOO
from models.errors import exit_status

_RECIPE = "x86_64_v3_fp32"
_THREADS = (4, 8, 16)
_KINDS_SHOWN = 4


def _main() -> None:
    columns = " | ".join(f"Unsplit in {it}" for it in _THREADS)
    print(f"| Model | Size | {columns} | Hand-offs |\n|---|---|{'--:|' * (len(_THREADS) + 1)}")
    names = sys.argv[1:] or [*ZOO]
    for name, source in zip(names, build_zoo_sources(names), strict=True):
        cases = sorted((source / "cases").iterdir())
        case = cases[len(cases) // 2]
        shapes = [it.shape for it in read_arrays(case, "input")]
        calls = divisions(source / "model.onnx", shapes, _RECIPE)
        shares = " | ".join(f"{sum(_unsplit(calls, it).values()):.1%}" for it in _THREADS)
        hand_offs = sum(it.rounds for it in calls if it.is_shared)
        print(f"| {name} | {case.name} | {shares} | {hand_offs} |", flush=True)
        if sys.argv[1:]:
            for kind, share in [*_unsplit(calls, _THREADS[-1]).items()][:_KINDS_SHOWN]:
                print(f"| | `{kind}` |{' |' * (len(_THREADS) - 1)} {share:.1%} | |")


def _unsplit(calls: Sequence[Division], threads: int) -> dict[str, float]:
    """The serial share in Amdahl's law that would take as long, by kind of kernel, largest first.

    A kernel lasts as long as the thread with the most tasks.
    """
    total = sum(it.work * it.rounds for it in calls)
    shares: dict[str, float] = defaultdict(float)
    for call in calls:
        longest = math.ceil(call.tasks(threads) / threads) / call.tasks(threads)
        shares[call.kind] += (
            call.work * call.rounds / total * (longest * threads - 1) / (threads - 1)
        )
    return dict(sorted(shares.items(), key=lambda item: -item[1]))


if __name__ == "__main__":
    sys.exit(exit_status(_main))
