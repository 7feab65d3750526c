"""The process of a peer that runs from Python. `worker/mod.rs` lists the requests."""

import re
import statistics
import sys
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from benches.peers.onnx_runtimes import RUNTIMES, Run
from compiler.toolkit.cases import Array

Inputs = Sequence[Array]


def _inputs(case: Path) -> Inputs:
    count = len(list(case.glob("input_*.npy")))
    return [np.load(case / f"input_{index}.npy") for index in range(count)]


def _median_seconds(run: Run, pair: Sequence[Inputs], duration: float) -> float:
    def time_both() -> float:
        start = time.perf_counter()
        for inputs in pair:
            run(inputs)
        return (time.perf_counter() - start) / len(pair)

    time_both()
    end = time.perf_counter() + duration
    samples = [time_both()]
    while time.perf_counter() < end:
        samples.append(time_both())
    return statistics.median(samples)


def _resident_bytes(field: str) -> int:
    [kibibytes] = re.findall(rf"{field}:\s+(\d+) kB", Path("/proc/self/status").read_text())
    return 1024 * int(kibibytes)


def _serve(runtime: str, model: Path, inputs_folder: Path, threads: int) -> None:
    load = RUNTIMES[runtime]()
    cases = [_inputs(case) for case in sorted((inputs_folder / "cases").iterdir())]
    pair = cases[:2]
    for request in sys.stdin:
        reply: list[float] = []
        match request.split():
            case ["ready"]:
                pass
            case ["load"]:
                start = time.perf_counter()
                run = load(model, threads)
                reply.append(time.perf_counter() - start)
                run(pair[0])
                reply.append(time.perf_counter() - start)
            case ["select", index]:
                pair = [cases[int(index)]] * 2
            case ["outputs", index]:
                reply = [float(number) for it in run(pair[int(index)]) for number in it.flat]
            case ["time", duration]:
                reply = [_median_seconds(run, pair, float(duration))]
            case ["resident"]:
                reply = [_resident_bytes("VmRSS")]
            case ["peak"]:
                reply = [_resident_bytes("VmHWM")]
            case ["operations"]:
                # This import comes late, so that it does not add to the memory that is measured.
                from benches.peers.onnx_operations import count_operations

                reply = [count_operations(model, pair[0])]
            case _:
                raise ValueError(f"unknown request {request!r}")
        print(*reply, flush=True)


if __name__ == "__main__":
    _serve(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]), int(sys.argv[4]))
