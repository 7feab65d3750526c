"""onnxruntime as a peer. It answers the requests of `worker/mod.rs` that its comparisons make."""

import statistics
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

from dlr_compile._formats.cases import Array
from dlr_compile._no_telemetry import import_onnxruntime

Feed = dict[str, Array]
Session = Any  # onnxruntime ships no type information


def _load(model: Path, threads: int) -> Session:
    onnxruntime = import_onnxruntime()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    return onnxruntime.InferenceSession(str(model), options, providers=["CPUExecutionProvider"])


def _feeds(session: Session, folder: Path) -> list[Feed]:
    names = [value.name for value in session.get_inputs()]
    return [
        {name: np.load(case / f"input_{index}.npy") for index, name in enumerate(names)}
        for case in sorted((folder / "cases").iterdir())[:2]
    ]


def _median_seconds(session: Session, feeds: list[Feed], duration: float) -> float:
    def time_both() -> float:
        start = time.perf_counter()
        for feed in feeds:
            session.run(None, feed)
        return (time.perf_counter() - start) / len(feeds)

    time_both()
    end = time.perf_counter() + duration
    samples = [time_both()]
    while time.perf_counter() < end:
        samples.append(time_both())
    return statistics.median(samples)


def _serve(model: Path, inputs_folder: Path, threads: int) -> None:
    session = _load(model, threads)
    feeds = _feeds(session, inputs_folder)
    for request in sys.stdin:
        match request.split():
            case ["ready" | "load"]:
                reply = []
            case ["time", duration]:
                reply = [_median_seconds(session, feeds, float(duration))]
            case ["outputs", index]:
                outputs = session.run(None, feeds[int(index)])
                reply = [float(number) for output in outputs for number in output.flat]
            case _:
                raise ValueError(f"unknown request {request!r}")
        print(*reply, flush=True)


if __name__ == "__main__":
    _serve(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]))
