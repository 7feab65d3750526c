"""Measures how large a graph's values grow, by running it at full precision on this machine."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from dlr_compile._check import executors
from dlr_compile._check.launcher import CannotRunError
from dlr_compile._check.runner import InputError, started
from dlr_compile._errors import CompileError
from dlr_compile._export.model import write_model
from dlr_compile._formats.cases import Array
from dlr_compile._ir.graph import Block, Value
from dlr_compile._onnx.convert import Network
from dlr_compile._progress import step
from dlr_compile._recipes.this_machine import default_recipe


def ranges_on(
    samples: Sequence[Sequence[Array]], network: Network, values: Sequence[Value]
) -> list[tuple[float, float]]:
    """The lowest and the highest of each value, over all samples and 0."""
    platform = default_recipe().platform
    probe = Block(network.main.parameters, network.main.nodes, [*values])
    lows = np.zeros(len(values))
    highs = np.zeros(len(values))
    description = f"calibrating {len(values)} values on {len(samples)} samples"
    with step(description), tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_model(probe, network.input_names, platform, "vm", folder)
        try:
            with started(folder / "compiled.so", platform) as runner:
                program = executors.load(folder, runner)
                for sample in samples:
                    arrays = map(runner.download, program([*map(runner.upload, sample)]))
                    ends = np.array([(it.min(initial=0), it.max(initial=0)) for it in arrays])
                    lows = np.minimum(lows, ends[:, 0])
                    highs = np.maximum(highs, ends[:, 1])
        except InputError as error:
            raise CompileError(f"the model refuses a calibration sample: {error}") from error
        except CannotRunError as error:
            raise CompileError(f"cannot calibrate, because {error}") from error
    return list(zip(lows.tolist(), highs.tolist(), strict=True))
