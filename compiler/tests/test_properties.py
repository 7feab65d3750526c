"""One random model of each kind. `python3 -m models properties` tries many more."""

import pytest

from compiler.tests.properties.draw import GENERATORS
from compiler.tests.properties.trial import FAULTS, Outcome, trial


@pytest.mark.parametrize("name", GENERATORS)
def test_a_random_model_gives_the_result_of_onnxruntime_or_an_error(name):
    # A model that runs on neither side shows little, so the next is tried.
    for seed in range(10):
        outcomes = list(trial(name, seed))
        assert [it for it in outcomes if it[0] in FAULTS] == []
        if any(outcome == Outcome.SAME for outcome, _ in outcomes):
            return
    pytest.fail("no model gave a result")
