"""Runs a model on a peer some number of times. `peers.py` starts it under qemu."""

import sys
from pathlib import Path

from benches.peers.onnx_runtimes import RUNTIMES
from compiler.toolkit.cases import read_arrays

if __name__ == "__main__":
    peer, model, case, iterations = sys.argv[1:]
    run = RUNTIMES[peer]()(Path(model), 1)
    inputs = read_arrays(Path(case), "input")
    for _ in range(int(iterations)):
        run(inputs)
