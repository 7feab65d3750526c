"""Trains a model, exports and compiles it, and compares `dlr run --table` with its library."""

import json
import subprocess
import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import onnx
import pandas as pd
import skl2onnx
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.linear_model import RidgeClassifier
from sklearn.pipeline import Pipeline
from sklearn.svm import SVC, LinearSVC, NuSVC

import dlr_compile
from compiler.tests.classical.data import TRAINING_ROWS, as_floats, customers, targets
from compiler.toolkit.dlr_command import dlr_command
from dlr_compile._recipes.platforms import X86_64_V3

_NEW_ROWS = 40
# The columns that some exports make of a binary classifier's decision function.
_SIGNS = {SVC: [1, -1], NuSVC: [1, -1], LinearSVC: [1], RidgeClassifier: [1]}


def by_default(estimator, features):
    return skl2onnx.to_onnx(estimator, features[:1])


@dataclass(frozen=True)
class Example:
    estimator: BaseEstimator
    # One of `targets`.
    target: str
    # Makes what the estimator takes from the table of customers.
    features: Callable = as_floats
    export: Callable = by_default

    def trained(self):
        """The fitted estimator and its ONNX model."""
        table = customers(TRAINING_ROWS, seed=1)
        features = self.features(table)
        estimator = clone(self.estimator)
        seeds = [name for name in estimator.get_params() if name.endswith("random_state")]
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about convergence, and deprecations in exporters
            estimator.set_params(**dict.fromkeys(seeds, 0))
            estimator.fit(features, targets(table)[self.target])
            return estimator, self.export(estimator, features)

    def new_rows(self):
        return self.features(customers(_NEW_ROWS, seed=2))


def compile_model(model, folder, **options):
    onnx.save(model, folder / "model.onnx")
    return dlr_compile.compile(
        folder / "model.onnx", folder / "model", **{"recipe": "x86_64_v3_fp32", **options}
    )


def dlr(*arguments):
    command = [*dlr_command(X86_64_V3), *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def rows_of(features):
    """A list of rows with `None` for NaN."""
    cells = pd.DataFrame(features).astype(object)
    return cells.where(cells.notna(), None).to_numpy().tolist()


def run_table(folder, table):
    """The outputs of `dlr run`, with labels in place of their numbers, or else its error."""
    (path := folder.parent / "table.json").write_text(json.dumps(table))
    done = dlr("run", folder, "--table", path, "-o", (results := folder.parent / "results"))
    if done.returncode:
        return done.stderr
    return [
        np.array(json.loads(labels.read_text()))
        if (labels := file.with_suffix(".json")).exists()
        else np.load(file)
        for file in sorted(results.glob("*.npy"))
    ]


def assert_agrees(estimator, features, outputs):
    assert isinstance(outputs, list), outputs
    expected = _results_of(estimator, features)
    if is_classifier(estimator) and len(outputs) == len(expected) + 1:
        expected.append(estimator.classes_)
    for found, wanted in zip(outputs, expected, strict=True):
        wanted = wanted.toarray() if hasattr(wanted, "toarray") else np.asarray(wanted)
        assert found.shape in (wanted.shape, (*wanted.shape, 1))
        if wanted.dtype.kind == "f":
            np.testing.assert_allclose(found.reshape(wanted.shape), wanted, rtol=1e-4, atol=1e-5)
        else:
            assert found.reshape(wanted.shape).tolist() == wanted.tolist()


def _results_of(estimator, features):
    """What the library computes, in the order and the layout of the export's outputs."""
    last = estimator[-1] if isinstance(estimator, Pipeline) else estimator
    if not hasattr(estimator, "predict"):
        return [estimator.transform(features)]
    predictions = estimator.predict(features)
    if hasattr(estimator, "predict_proba"):
        scores = estimator.predict_proba(features)
        return [predictions, *(scores if isinstance(scores, list) else [scores])]
    if hasattr(estimator, "decision_function"):
        scores = estimator.decision_function(features)
        if is_classifier(estimator) and scores.ndim == 1:
            scores = np.outer(scores, _SIGNS.get(type(last), [-1, 1]))
        return [predictions, scores]
    if hasattr(estimator, "transform"):
        return [predictions, estimator.transform(features)]
    return [predictions]


def try_example(example, folder):
    """Raises unless the compiled model gives the library's results, and passes its own cases."""
    estimator, model = example.trained()
    compiled = compile_model(model, folder)
    features = example.new_rows()
    assert_agrees(estimator, features, run_table(compiled, rows_of(features)))
    tested = dlr("test", compiled)
    assert tested.returncode == 0, tested.stdout + tested.stderr
    return compiled
