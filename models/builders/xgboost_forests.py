"""Forests that XGBoost trains on seeded data and Treelite compiles, as Neo does: a folder each.

The expected results are XGBoost's own. Where a forest is from Treelite 1.3, which libdlr 1.6.0
cannot run, a further case has those of that release's runtime, and allows no difference.
"""

import json
import tempfile
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from compiler.toolkit.cases import Array, Tolerances, write_case
from compiler.toolkit.metadata import TensorSpec, write_manifest, write_metadata
from compiler.toolkit.prerequisites import find_c_compiler
from models.builders import forest_wheels, old_xgboost_format

# Treelite prints each leaf as decimal text, and adds the bias last where XGBoost adds it first.
_ROUNDING = Tolerances(rtol=1e-5, atol=1e-5)


@dataclass(frozen=True)
class _Forest:
    objective: str
    classes: int = 1
    features: int = 12
    rounds: int = 6
    depth: int = 4
    training_rows: int = 2000
    is_sparse: bool = False  # whether zeros are missing values
    has_zeros: bool = True
    compiler: str = "ast_native"
    parameters: Mapping[str, int] = field(default_factory=dict)  # of that compiler

    @property
    def is_logistic(self) -> bool:
        return self.objective == "binary:logistic"


def _large(objective: str, classes: int, features: int, rounds: int) -> _Forest:
    """A forest for the benchmark. It sees no zeros, which libdlr 1.6 would take for missing."""
    sizes = (classes, features, rounds, 6, 20_000)
    return _Forest(objective, *sizes, has_zeros=False, parameters={"parallel_comp": 8})


_FORESTS = {
    "small": {
        "regression": _Forest("reg:squarederror"),
        "binary": _Forest("binary:logistic", parameters={"parallel_comp": 2}),
        "probabilities": _Forest("multi:softprob", classes=3, rounds=3),
        # This compiler writes tables in place of branches, and until 1.0 names no transform.
        "class": _Forest("multi:softmax", classes=3, compiler="failsafe"),
        "quantised": _Forest("multi:softmax", classes=3, rounds=3, parameters={"quantize": 1}),
        "sparse": _Forest("reg:squarederror", is_sparse=True),
    },
    "large": {
        "binary": _large("binary:logistic", classes=1, features=100, rounds=300),
        "probabilities": _large("multi:softprob", classes=10, features=50, rounds=50),
    },
}


def build(folder: Path, release: str, size: str) -> None:
    with forest_wheels.importable("xgboost", f"treelite {release}"):
        for name, forest in _FORESTS[size].items():
            (folder / name).mkdir()
            _build_one(folder / name, forest, release)


def _build_one(folder: Path, forest: _Forest, release: str) -> None:
    import xgboost

    random = np.random.default_rng(1)
    missing = 0.0 if forest.is_sparse else np.nan
    rows = _rows(random, forest.training_rows, forest)
    settings = {"objective": forest.objective, "max_depth": forest.depth, "nthread": 1}
    settings |= {"num_class": forest.classes} if forest.classes > 1 else {}
    training = xgboost.DMatrix(rows, _labels(random, rows, forest), missing=missing)
    booster = xgboost.train(settings, training, forest.rounds)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the binary format is deprecated
        saved = old_xgboost_format.rewrite(booster.save_raw("deprecated"), forest.is_logistic)
    _compile(saved, forest, release, folder / "compiled.so")

    def predict(table: Array) -> Array:
        absent = ((0, 0), (0, forest.features - table.shape[1]))
        padded = np.pad(table, absent, constant_values=np.nan)
        results = booster.predict(xgboost.DMatrix(padded, missing=missing))
        return np.asarray(results, "float32").reshape(len(table), -1)

    rows = _rows(random, 2002, forest)
    tables = {
        "row_a": rows[:1],
        "row_b": rows[1:2],
        "rows_a": rows[2:1002],
        "rows_b": rows[1002:],
        "some_columns": rows[:100, : forest.features // 2],
    }
    for name, table in tables.items():
        write_case(folder, name, [table], [predict(table)], _ROUNDING)
    if release == "1.3":
        results = _predict_with_treelite(folder / "compiled.so", rows, forest)
        write_case(folder, "treelite", [rows], [results], Tolerances(rtol=0, atol=0))
    _write_description(folder, forest, predict(rows[:1]).shape[1])


def _rows(random: np.random.Generator, count: int, forest: _Forest) -> Array:
    """A tenth are NaN, and a tenth may be zero. The values repeat, so some equal a threshold."""
    values = np.round(random.normal(size=(count, forest.features)) * 64) / 64
    kinds = random.integers(10, size=values.shape)
    values = np.where(kinds == 1, 0, values) if forest.has_zeros else values + 1 / 128
    return np.where(kinds == 0, np.nan, values).astype("float32")


def _labels(random: np.random.Generator, rows: Array, forest: _Forest) -> Array:
    """Labels that depend on every feature, and that treat a missing value unlike a zero."""
    values = np.nan_to_num(rows, nan=2)
    scores = values @ random.normal(size=(forest.features, forest.classes))
    scores += random.normal(size=scores.shape)
    if forest.classes > 1:
        return np.asarray(scores.argmax(1))
    return np.asarray(scores > np.median(scores) if forest.is_logistic else scores)


def _compile(saved: bytes, forest: _Forest, release: str, library: Path) -> None:
    import treelite

    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(saved)
        model = treelite.Model.load(file.name, "xgboost")
    compiler = "ast_native" if release == "0.32" else forest.compiler  # 0.32 has no other for C
    options = {"compiler": compiler, "params": dict(forest.parameters), "nthread": 1}
    model.export_lib(toolchain=find_c_compiler("cc"), libpath=str(library), **options)


def _predict_with_treelite(library: Path, rows: Array, forest: _Forest) -> Array:
    import treelite_runtime

    present = np.where(rows == 0, np.nan, rows) if forest.is_sparse else rows
    predictor = treelite_runtime.Predictor(str(library), nthread=1)
    results = predictor.predict(treelite_runtime.DMatrix(present, dtype="float32"))
    return np.asarray(results, "float32").reshape(len(rows), -1)


def _write_description(folder: Path, forest: _Forest, columns: int) -> None:
    inputs = [TensorSpec("data", "float32", (None, forest.features))]
    write_metadata(folder, inputs, [TensorSpec("output_0", "float32", (None, columns))])
    if forest.is_sparse:
        path = folder / "compiled.meta"
        metadata = json.loads(path.read_text())
        metadata["Model"]["SparseInput"] = "1"
        path.write_text(json.dumps(metadata, indent=4) + "\n")
    write_manifest(folder)
