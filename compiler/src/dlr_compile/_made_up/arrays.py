"""The elements of made-up inputs, found by asking the model which it accepts."""

from collections.abc import Callable, Sequence
from enum import IntEnum

import numpy as np

from dlr_compile._dtypes import FLOATS, INTEGERS, numpy_dtype
from dlr_compile._formats.cases import Array
from dlr_compile._made_up.integers import FEW
from dlr_compile._made_up.names import is_mask, is_padding_mask
from dlr_compile._made_up.scenarios import Scenarios
from dlr_compile._made_up.search import Solution
from dlr_compile._made_up.tables import shortest_table
from dlr_compile._sizes.functions import evaluate


class Acceptance(IntEnum):
    """How a model takes some inputs, from worst to best."""

    REFUSED = 0
    NOT_FINITE = 1
    GOOD = 2


# Runs the model on some inputs.
InputTest = Callable[[list[Array]], Acceptance]


def varied_inputs(scenarios: Scenarios, solution: Solution, test: InputTest) -> list[Array] | None:
    """Makes inputs as varied as the model accepts, or `None` if it refuses all that were tried."""
    network = scenarios.network
    generator = np.random.default_rng([0, *(solution[it] for it in network.dimensions.values())])
    options = []
    for position, value in enumerate(network.main.parameters):
        shape = [evaluate(size, solution) for size in value.shape]
        arrays = _varied(network.input_names[position], value.dtype, shape, generator)
        if value.dtype in INTEGERS and (rows := shortest_table(network.main, value, solution)):
            # onnxruntime lets an index past some tables pass, so its refusal cannot be relied on.
            arrays = [it % rows for it in arrays]
        if known := network.known_values.get(network.input_names[position]):
            arrays.insert(0, _with_known_values(arrays[0], known, generator))
        if (solved := _solved(scenarios, solution, position)) is not None:
            exact = np.resize(solved, shape)
            variables = scenarios.demands.variables[position]
            if any(it in scenarios.branch_unknowns for it in variables):
                arrays = [exact]
            elif all(it in scenarios.lengths for it in variables):
                arrays = [_partly_filled(exact), exact, *arrays]
            else:
                arrays = [exact, *arrays]
        options.append([np.asarray(it).astype(numpy_dtype(value.dtype)) for it in arrays])
    choice = first_accepted(options, test)
    return None if choice is None else _chosen(options, choice)


def _with_known_values(
    array: Array, known: Sequence[Sequence[int]], generator: np.random.Generator
) -> Array:
    """A copy in which each column that the model looks up holds values that it finds."""
    columns = array.reshape(-1, len(known)).copy()
    for column, values in zip(columns.T, known, strict=True):
        if values:
            column[:] = generator.choice(values, len(column))
    return columns.reshape(array.shape)


def _solved(scenarios: Scenarios, solution: Solution, position: int) -> list[int] | None:
    """The values that the search chose for an input, which are repeated to fill it."""
    variables = scenarios.demands.variables.get(position, [])
    if not any(it in solution for it in variables):
        return None
    return [solution.get(it, 1) for it in variables]


def first_accepted(options: Sequence[Sequence[Array]], test: InputTest) -> tuple[int, ...] | None:
    """For each input, the number of the earliest of its options that the model takes."""
    acceptances: dict[tuple[int, ...], Acceptance] = {}

    def acceptance(choice: tuple[int, ...]) -> Acceptance:
        if choice not in acceptances:
            acceptances[choice] = test(_chosen(options, choice))
        return acceptances[choice]

    # All inputs advance to their next option together until the model accepts them. Then each input
    # in turn goes back to its earliest option that does as well.
    most = max(map(len, options), default=1)
    levels = [tuple(min(n, len(arrays) - 1) for arrays in options) for n in range(most)]
    best = next((it for it in levels if acceptance(it) == Acceptance.GOOD), None)
    best = max(levels, key=acceptance) if best is None else best
    if acceptance(best) == Acceptance.REFUSED:
        return None
    for position in range(len(options)):
        earlier = ((*best[:position], n, *best[position + 1 :]) for n in range(best[position]))
        best = next((it for it in earlier if acceptance(it) >= acceptance(best)), best)
    return best


def _chosen(options: Sequence[Sequence[Array]], choice: Sequence[int]) -> list[Array]:
    return [arrays[number] for arrays, number in zip(options, choice, strict=True)]


def _partly_filled(full: Array) -> Array:
    """Lengths that leave some padding. The first of several stays full, as in a real batch."""
    lengths = np.array(np.maximum(3 * full // 4, np.minimum(full, 1)))
    if lengths.size > 1:
        lengths.flat[0] = full.flat[0]
    return lengths


def _varied(
    name: str, dtype: str, shape: Sequence[int], generator: np.random.Generator
) -> list[Array]:
    """Candidate arrays for one input, from the most varied to the plainest.

    Zeros come late, since the input may be a divisor.
    """
    ones = np.ones(shape)
    if (is_mask(name) or is_padding_mask(name)) and ones.ndim:
        padded = ones.copy()
        padded[..., shape[-1] - shape[-1] // 4 :] = 0
        return [padded, ones] if is_mask(name) else [1 - padded, 0 * ones, ones]
    if dtype in FLOATS:
        return [generator.uniform(-1, 1, shape), generator.uniform(0.1, 0.9, shape), ones]
    if dtype == "bool":
        return [generator.random(shape) < 0.7, ones, 0 * ones]
    if ones.size <= FEW:
        return [generator.integers(2, 5, shape), generator.integers(1, 3, shape), ones, 0 * ones]
    highest = 255 if dtype == "uint8" else 99
    ids = generator.integers(1, highest + 1, shape)
    return [ids, generator.integers(0, 2, shape), ones, 0 * ones]
