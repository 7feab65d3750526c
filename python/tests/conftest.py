import os
import subprocess
import sys
from pathlib import Path

import pytest

import dlr
from python.peers import link_fixture

_FIXTURES = (
    *("add", "alias", "dense_softmax", "dtypes", "dynamic_add", "empty", "graph"),
    *("relax_dense_softmax", "while_loop", "worker_failure"),
)
_TRANSFORM = {
    "Input": {"ColumnTransform": [{"Type": "CategoricalString", "Map": [{}, {"yes": 1}]}]},
    "Output": {"0": {"CategoricalString": {"0": "zéro", "1": 1}}},
}


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    """A folder of small models."""
    folder = tmp_path_factory.mktemp("models")
    for name in _FIXTURES:
        link_fixture(name, folder / name)
    link_fixture("empty", folder / "table", DataTransform=_TRANSFORM)
    floats = {"Input": {"ColumnTransform": [{"Type": "Float"}]}}
    link_fixture("empty", folder / "table_only", DataTransform=floats)
    numbers = [{"Type": "Numbers", "Column": 0, "Count": 2}]
    columns = {"Count": 2, "Names": ["a", "b"], "AllNumbers": True, "Inputs": numbers}
    link_fixture("empty", folder / "named_columns", TableColumns=columns)
    link_fixture("add", folder / "for_gpu", Requirements={"TargetDeviceType": "gpu"})
    (link_fixture("graph", folder / "bare_graph") / "compiled.meta").unlink()
    (link_fixture("add", folder / "bare_add") / "compiled.meta").unlink()
    return folder


@pytest.fixture(scope="session")
def run_python(models):
    """Runs Python among the models, with the `dlr` in `package`, and returns its output."""

    def run(*arguments, package=Path(dlr.__file__).parent.parent):
        finished = subprocess.run(
            [sys.executable, *arguments],
            cwd=models,
            env={**os.environ, "PYTHONPATH": str(package)},
            capture_output=True,
            text=True,
            timeout=120,
            check=False,
        )
        assert finished.returncode == 0, finished.stderr
        return finished.stdout

    return run
