"""The metadata's `InputHints`, from which the runtime makes up inputs to time a model on.

Each is one way through the model that onnxruntime was seen to take: rules for the sizes, and the
elements of the inputs that matter.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import islice

import numpy as np

from dlr_compile._dtypes import FLOATS, numpy_dtype
from dlr_compile._formats.cases import Array
from dlr_compile._ir.graph import Block, is_a
from dlr_compile._ir.operations.control import RequireRange
from dlr_compile._ir.symbols import dimensions_in
from dlr_compile._made_up.arrays import Acceptance, InputTest, first_accepted
from dlr_compile._made_up.integers import FEW
from dlr_compile._made_up.names import is_length, is_mask, is_padding_mask
from dlr_compile._made_up.scenarios import FIRST_SIZES, LEAST_SIZES, Scenario, Scenarios, meets
from dlr_compile._made_up.search import Solution
from dlr_compile._onnx.convert import Network
from dlr_compile._onnx.reference import Reference, ReferenceFailedError
from dlr_compile._sizes.conditions import is_lower_bound, substituted
from dlr_compile._sizes.functions import at_least, equal, evaluate
from dlr_compile._sizes.polynomial import Size, Symbol, of_atom, symbols_in
from dlr_compile._sizes.rule_text import rule_text, size_text

_MOST_RULES = 64

# An input's elements, repeated until it is full. With none, the runtime chooses them.
_Elements = Sequence[Size]


@dataclass(frozen=True)
class _Hint:
    conditions: Sequence[Size]
    elements: Sequence[_Elements]
    # Dimensions that have one name in the ONNX file and one size here, with the one that kept it.
    renamed: Mapping[Symbol, Symbol]


def input_hints(
    network: Network, compiled: Block, reference: Reference, samples: Sequence[Sequence[Array]]
) -> list[dict[str, object]]:
    """Finds the hints. `samples` are real inputs, used if the model accepts no made-up ones."""
    inputs = [*zip(network.input_names, network.main.parameters, strict=True)]
    is_plain = all(it.dtype in FLOATS and it.size != 1 and not is_mask(name) for name, it in inputs)
    # The runtime makes up floats from 0 to 1, which the guard of a calibrated input may refuse.
    guards = (it for it in compiled.nodes if is_a(it, RequireRange))
    tiny = {it.inputs[0] for it in guards if it.operation.high < 1}
    if is_plain and not network.dimensions and not tiny and not network.known_values:
        return []
    scenarios = Scenarios(network)
    found = (_tried(scenarios, it, partial(_acceptance, reference)) for it in scenarios.all)
    hints = [it for it in found if it] or [_like(scenarios, it) for it in islice(samples, 1)]
    for number, hint in enumerate(hints):
        pairs = zip(network.main.parameters, hint.elements, strict=True)
        hints[number] = replace(
            hint, elements=[[0] if value in tiny else it for value, it in pairs]
        )
    written = [_written(it, network.input_names) for it in hints]
    return [it for number, it in enumerate(written) if it and it not in written[:number]]


def _acceptance(reference: Reference, inputs: list[Array]) -> Acceptance:
    """Whether onnxruntime accepts the inputs. If it cannot load the model, all count as good."""
    try:
        if reference.refusal is None:
            reference.run(inputs)
    except ReferenceFailedError:
        return Acceptance.REFUSED
    return Acceptance.GOOD


def _tried(scenarios: Scenarios, scenario: Scenario, test: InputTest) -> _Hint | None:
    """The hint for the smallest inputs that the model takes in a scenario."""
    parameters = scenarios.network.main.parameters
    tried: list[Solution] = []
    for attempt in scenario.attempts():
        for preference in (*LEAST_SIZES, *reversed(FIRST_SIZES)):
            solution = scenarios.solve(attempt, preference)
            if solution is None or solution in tried:
                continue
            tried.append(solution)
            options = [[*_options(scenarios, solution, n)] for n in range(len(parameters))]
            arrays = [
                [_array(it, value.dtype, value.shape, solution) for it in choices]
                for value, choices in zip(parameters, options, strict=True)
            ]
            if (choice := first_accepted(arrays, test)) is not None:
                elements = [it[number] for it, number in zip(options, choice, strict=True)]
                return _Hint(
                    _conditions(scenarios, attempt, solution), elements, _alike(scenarios, solution)
                )
    return None


def _options(scenarios: Scenarios, solution: Solution, position: int) -> Iterator[_Elements]:
    """What to fill an input with, the best first."""
    name = scenarios.network.input_names[position]
    variables = scenarios.demands.variables.get(position, [])
    if known := scenarios.network.known_values.get(name):
        yield [values[0] if values else 1 for values in known]
    if any(it in solution for it in variables):
        values = [_value_of(it, scenarios, solution) for it in variables]
        yield values[:1] if len(set(values)) == 1 else values
    elif variables and is_length(name):
        # The graph does not show what it measures, so it is left to the runtime's guess.
        yield from ([], [1], [0])
    elif scenarios.network.main.parameters[position].dtype in FLOATS and not is_mask(name):
        yield from ([], [1])
    else:
        yield from ([0], [1]) if is_padding_mask(name) else ([1], [0])


def _array(elements: _Elements, dtype: str, shape: Sequence[Size], solution: Solution) -> Array:
    numbers = [evaluate(it, solution) for it in elements]
    sizes = [evaluate(it, solution) for it in shape]
    if numbers or dtype not in FLOATS:
        array = np.resize(numbers or [1], sizes)
    else:
        array = np.random.default_rng(0).random(sizes)
    return np.asarray(array).astype(numpy_dtype(dtype))


def _value_of(variable: Symbol, scenarios: Scenarios, solution: Solution) -> Size:
    """A variable's value. A length that fills its axis stays an expression, to fit any sizes."""
    value = solution.get(variable, 1)
    length = scenarios.lengths.get(variable, value)
    return length if evaluate(length, solution) == value else value


def _conditions(scenarios: Scenarios, scenario: Scenario, solution: Solution) -> list[Size]:
    """What the sizes must meet beyond the model's own rules, with the variables filled in."""
    variables = (it for own in scenarios.demands.variables.values() for it in own)
    values = {it: _value_of(it, scenarios, solution) for it in variables}
    demands = [it for it in scenarios.demands.conditions if meets(it.path, solution)]
    needed = [*scenario.side, *(it.condition for it in demands)]
    sums = {
        it: size for it, size in scenarios.sums.items() if solution[it] == evaluate(size, solution)
    }
    alike = {it: of_atom(original) for it, original in _alike(scenarios, solution).items()}
    replacements: list[Mapping[Symbol, Size]] = [values, sums, alike]
    own_rules = scenarios.network.requirements()
    conditions = (reduce(substituted, replacements, it) for it in needed if it not in own_rules)
    free = [
        it for it in scenarios.network.dimensions.values() if it not in sums and it not in alike
    ]
    return [
        *_no_smaller({it: solution[it] for it in free}),
        *(equal(of_atom(it), total) for it, total in sums.items()),
        *(it for it in conditions if meets([it], solution) and not is_lower_bound(it)),
    ]


def _alike(scenarios: Scenarios, solution: Solution) -> dict[Symbol, Symbol]:
    renamed = scenarios.network.renamed.items()
    return {
        it: original
        for it, original in renamed
        if solution[it] == solution[original] and scenarios.sums.keys().isdisjoint([it, original])
    }


def _no_smaller(sizes: Mapping[Symbol, int]) -> list[Size]:
    return [at_least(of_atom(symbol), size) for symbol, size in sizes.items() if size > 1]


def _like(scenarios: Scenarios, sample: Sequence[Array]) -> _Hint:
    """The hint for inputs of a sample's sizes, with the integer values of its small inputs."""
    parameters = scenarios.network.main.parameters
    sizes = dimensions_in(parameters, [array.shape for array in sample])
    elements: list[_Elements] = []
    for value, array in zip(parameters, sample, strict=True):
        numbers = array.flat[: FEW if array.size <= FEW else 1].astype("float64")
        is_whole = bool(np.isfinite(numbers).all() and (numbers % 1 == 0).all())
        is_kept = is_whole and (array.size <= FEW or value.dtype not in FLOATS)
        elements.append([*map(int, array.flat[: numbers.size])] if is_kept else [])
    alike = _alike(scenarios, sizes)
    return _Hint(
        _no_smaller({it: n for it, n in sizes.items() if it not in alike}), elements, alike
    )


def _written(hint: _Hint, input_names: Sequence[str]) -> dict[str, object]:
    texts = (rule_text(it) for it in dict.fromkeys(hint.conditions) if symbols_in(it))
    rules = [text for text in texts if text][:_MOST_RULES]
    values = {}
    for name, elements in zip(input_names, hint.elements, strict=True):
        if (spelt := [*map(size_text, elements)]) and all(spelt):
            values[name] = spelt
    groups: dict[Symbol, list[str]] = {}
    for symbol, original in hint.renamed.items():
        groups.setdefault(original, [original.name]).append(symbol.name)
    keys = {"Sizes": rules, "SameSizes": [*groups.values()], "Values": values}
    return {key: it for key, it in keys.items() if it}
