"""Starts `onnx_worker` in the pinned environment, with the peer's runtime installed."""

import os
import sys

from models import environment

# The group of requirements of each peer that the environment lacks.
_GROUPS = {"OpenVINO": ["openvino"], "LiteRT": ["litert"]}

if __name__ == "__main__":
    python = environment.interpreter(_GROUPS.get(sys.argv[1], []))
    command = [str(python), "-m", "benches.peers.onnx_worker", *sys.argv[1:]]
    os.execve(python, command, environment.variables())
