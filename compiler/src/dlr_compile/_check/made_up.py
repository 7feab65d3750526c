"""Inputs that a model accepts, found by asking it."""

from collections.abc import Callable, Mapping, Sequence
from enum import IntEnum

import numpy as np

from dlr_compile._dtypes import FLOATS, numpy_dtype
from dlr_compile._formats.cases import Array
from dlr_compile._onnx.convert import Network
from dlr_compile._sizes.functions import evaluate
from dlr_compile._sizes.polynomial import Symbol

# An integer input of no more elements may be a shape or a count, which must stay small.
_FEW = 8


class Reception(IntEnum):
    REFUSED = 0
    NOT_FINITE = 1
    GOOD = 2


def made_up_inputs(
    network: Network, sizes: Mapping[Symbol, int], receive: Callable[[list[Array]], Reception]
) -> list[Array] | None:
    """As varied as `receive` lets them be. `None` if it refuses all that were tried."""
    generator = np.random.default_rng([0, *sizes.values()])
    options = [
        _options(name, value.dtype, [evaluate(size, sizes) for size in value.shape], generator)
        for name, value in zip(network.input_names, network.main.parameters, strict=True)
    ]
    receptions: dict[tuple[int, ...], Reception] = {}

    def inputs(choice: Sequence[int]) -> list[Array]:
        return [arrays[number] for arrays, number in zip(options, choice, strict=True)]

    def reception(choice: tuple[int, ...]) -> Reception:
        if choice not in receptions:
            receptions[choice] = receive(inputs(choice))
        return receptions[choice]

    # All inputs grow plainer together until the model takes them. Then each in turn tries again.
    levels = [tuple(min(n, len(arrays) - 1) for arrays in options) for n in range(4)]
    best = next((it for it in levels if reception(it) == Reception.GOOD), None)
    best = max(levels, key=reception) if best is None else best
    if reception(best) == Reception.REFUSED:
        return None
    for position in range(len(options)):
        varied = ((*best[:position], n, *best[position + 1 :]) for n in range(best[position]))
        best = next((it for it in varied if reception(it) >= reception(best)), best)
    return inputs(best)


def _options(
    name: str, dtype: str, shape: Sequence[int], generator: np.random.Generator
) -> list[Array]:
    """From the most varied to the plainest. A zero comes late, since it may be a divisor."""
    ones = np.ones(shape)
    arrays: list[Array]
    if "mask" in name.lower() and ones.ndim:
        padded = ones.copy()
        padded[..., shape[-1] - shape[-1] // 4 :] = 0
        arrays = [padded, ones]
    elif dtype in FLOATS:
        arrays = [generator.uniform(-1, 1, shape), generator.uniform(0.1, 0.9, shape), ones]
    elif dtype == "bool":
        arrays = [generator.random(shape) < 0.7, ones, 0 * ones]
    elif ones.size <= _FEW:
        arrays = [generator.integers(2, 5, shape), generator.integers(1, 3, shape), ones, 0 * ones]
    else:
        highest = 255 if dtype == "uint8" else 99
        ids = generator.integers(1, highest + 1, shape)
        arrays = [ids, generator.integers(0, 2, shape), ones, 0 * ones]
    return [np.asarray(array).astype(numpy_dtype(dtype)) for array in arrays]
