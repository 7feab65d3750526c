"""Prints the time to make a network's image from a 1080p frame, beside OpenCV's."""

import argparse
import re
import statistics
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np

from benches.frames.case import CASES, STD, Case
from benches.frames.on_dlr import Dlr, compile_case
from benches.frames.on_opencv import OpenCv

_THREADS = (1, 2)
_ROUNDS = 15
_RUNS = 7
# The pause before each timing, in which the other library's threads stop spinning.
_PAUSE_SECONDS = 0.003


def _median_seconds(job: Callable[[], None]) -> float:
    def seconds() -> float:
        start = time.perf_counter()
        job()
        return time.perf_counter() - start

    time.sleep(_PAUSE_SECONDS)
    job()
    return statistics.median(seconds() for _ in range(_RUNS))


def _cells(case: Case, ours: Dlr, theirs: OpenCv) -> list[str]:
    """Each time is the best of the rounds, in which the jobs take turns."""
    cells = []
    jobs = [ours.run, ours.copy_and_run, *theirs.ways()]
    for threads in _THREADS:
        ours.set_threads(threads)
        cv2.setNumThreads(threads)
        rounds = [[*map(_median_seconds, jobs)] for _ in range(_ROUNDS)]
        in_place, copied, *ways = map(min, *rounds)
        peer = min(ways)
        cells += [f"{in_place * 1e6:.0f}", f"{peer * 1e6:.0f}"]
        cells += [f"{peer / in_place:.2f}x", f"{peer / copied:.2f}x"]
    levels = np.abs(ours.image(case.side) - theirs.expected()) * STD
    return [str(case), *cells, f"{levels.max():.2f}"]


def _main() -> None:
    parser = argparse.ArgumentParser(prog="benches.frames", description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression for names")
    parser.add_argument("--library", type=Path, default=Path("target/release/libdlr_capi.so"))
    parser.add_argument("--recipe", help="by default, that of this machine")
    options = parser.parse_args()
    cases = [case for case in CASES if re.search(options.pattern, str(case))]
    if not cases:
        parser.error(f"no case matches {options.pattern!r}")
    timings = "dlr on {}, µs | OpenCV, µs | OpenCV / dlr | With a copy"
    headings = " | ".join(timings.format(it) for it in _THREADS)
    print(f"OpenCV {cv2.__version__}\n\n| From 1080p | {headings} | Largest difference |")
    print("|---|" + "--:|" * (4 * len(_THREADS) + 1))
    for case in cases:
        frame = case.frame()
        with tempfile.TemporaryDirectory() as scratch:
            model = compile_case(case, Path(scratch), options.recipe)
            with closing(Dlr(options.library.resolve(), model, frame)) as ours:
                print(f"| {' | '.join(_cells(case, ours, OpenCv(case, frame)))} |", flush=True)


if __name__ == "__main__":
    _main()
