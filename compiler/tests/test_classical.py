"""Models from scikit-learn, XGBoost and LightGBM give those libraries' results, from a table.

`python3 -m models python -m compiler.tests.classical` tries many more.
"""

import ctypes
import json
import logging
import subprocess
import sys

import numpy as np
import onnx
import pytest
from sklearn.compose import make_column_transformer as by_columns
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction import FeatureHasher
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler

from compiler.tests.classical import data
from compiler.tests.classical.examples import EXAMPLES
from compiler.tests.classical.trial import (
    Example,
    assert_agrees,
    compile_model,
    dlr,
    rows_of,
    run_table,
    try_example,
)
from compiler.tests.dlr_runtime import Model
from compiler.tests.harness import make_model, node, on_onnxruntime
from dlr_compile import CompileError
from dlr_compile._onnx.classical.adaptation import adapt_classical_model
from dlr_compile._onnx.classical.token_patterns import word_pattern


@pytest.mark.parametrize(
    "name",
    [
        *("mixed_xgboost", "lightgbm_binary", "array_of_strings", "two_targets"),
        *("encoder_ordinal_unknown", "encoder_target", "text_stop_words", "text_union"),
        *("svc_probability_rbf_texts", "text_sublinear", "weighted_neighbours", "missing_ordinals"),
    ],
)
def test_a_default_export_gives_its_librarys_results(name, tmp_path):
    try_example(EXAMPLES[name], tmp_path)


@pytest.fixture(scope="module")
def pipeline(tmp_path_factory):
    """A pipeline with every kind of column and text labels, compiled by the command."""
    example = EXAMPLES["mixed_logistic_float64"]
    estimator, model = example.trained()
    folder = tmp_path_factory.mktemp("pipeline")
    onnx.save(model, folder / "model.onnx")
    command = [sys.executable, "-m", "dlr_compile", "model.onnx", "-o", "model"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
    return estimator, example.new_rows(), folder / "model", done.stderr


def test_a_pipeline_is_checked_on_categories_and_words_that_it_knows(pipeline):
    _, _, folder, log = pipeline
    assert "agrees with onnxruntime in 3 of 3" in log
    assert "warning" not in log
    assert dlr("test", folder).returncode == 0
    metadata = json.loads((folder / "compiled.meta").read_text())
    names = [it["name"] for it in metadata["Model"]["Inputs"]]
    years = np.load(folder / "cases" / "onnxruntime" / f"input_{names.index('year')}.npy")
    assert {*years.flat} <= {2019, 2021, 2024}


def test_a_table_may_be_rows_records_or_a_frame(pipeline):
    estimator, rows, folder, _ = pipeline
    backwards = rows[rows.columns[::-1]]
    by_name = (json.loads(backwards.to_json(orient=it)) for it in ("records", "split"))
    for table in (rows_of(rows), *by_name):
        assert_agrees(estimator, rows, run_table(folder, table))


def _set_table(model, name, rows):
    text = json.dumps(rows).encode()
    model.call("SetDLRInput", name, ctypes.byref(ctypes.c_int64(len(text))), text, 1)


def test_c_takes_the_table_and_gives_labels(pipeline):
    estimator, rows, folder, _ = pipeline
    model = Model(folder)
    _set_table(model, b"input", rows_of(rows))
    assert_agrees(estimator, rows, model.run())


def test_c_keeps_the_tensors_of_a_model_of_numbers(tmp_path):
    example = EXAMPLES["frame_of_numbers"]
    estimator, exported = example.trained()
    model = Model(compile_model(exported, tmp_path))
    rows = example.new_rows()
    assert_agrees(estimator, rows, model({name: rows[[name]].to_numpy() for name in rows}))
    _set_table(model, b"table", rows_of(rows[:3]))
    assert_agrees(estimator, rows[:3], model.run())


def test_what_scikit_learn_refuses_is_refused_by_its_cell(tmp_path):
    columns = by_columns(
        (StandardScaler(), ["age"]), (OneHotEncoder(), ["city"]), (OrdinalEncoder(), ["plan type"])
    )
    example = Example(make_pipeline(columns, LogisticRegression()), "texts", lambda it: it)
    estimator, model = example.trained()
    folder = compile_model(model, tmp_path)
    assert dlr("bench", folder, "--iterations", "1").returncode == 0
    for column, cell, words in [
        ("age", np.nan, 'fill in a missing one, in row 2, column 0 ("age"), found null'),
        ("city", "Oslo", 'trained on in row 2, column 5 ("city"), found the string "Oslo"'),
        ("plan type", "Pro", 'trained on in row 2, column 6 ("plan_type")'),
    ]:
        rows = example.new_rows()
        rows.loc[2, column] = cell
        with pytest.raises(ValueError, match=r"NaN|unknown"):
            estimator.predict(rows)
        assert words in run_table(folder, rows_of(rows))


def test_a_forest_takes_no_missing_value_since_its_export_forgets_where_they_go(tmp_path):
    columns = by_columns((OrdinalEncoder(), ["city"]), ("passthrough", ["income"]))
    forest = make_pipeline(columns, RandomForestClassifier(3, max_depth=3))
    example = Example(forest, "texts", data.with_missing_cells)
    estimator, model = example.trained()
    folder = compile_model(model, tmp_path)
    rows = example.new_rows()
    for column in ("city", "income"):
        others = rows.dropna(subset={"city", "income"} - {column})
        assert f'("{column}"), found null' in run_table(folder, rows_of(others))
    assert_agrees(estimator, rows.dropna(), run_table(folder, rows_of(rows.dropna())))


def test_other_graphs_of_strings_give_what_onnxruntime_makes_of_the_strings(tmp_path):
    ml = {"domain": "ai.onnx.ml"}
    sizes = {"keys_strings": ["b", "c"], "values_strings": ["big", "small"], "default_string": "?"}
    grams = {"pool_strings": ["c", "a", "b"], "ngram_counts": [0, 1], "ngram_indexes": [1, 0]}
    grams |= {"min_gram_length": 1, "max_gram_length": 2, "max_skip_count": 0, "mode": "TF"}
    nodes = [
        node("LabelEncoder", "kind", "size", **ml, **sizes),
        node("Equal", "size big", "is_big"),
        node("TfIdfVectorizer", "pair", "counts", **grams),
    ]
    rows = np.array([["b", "a", "b"], ["c", "c", "c"], ["x", "x", "b"]], object)
    inputs = {"kind": rows[:, 0], "pair": rows[:, 1:]}
    weights = {"big": np.array(["big"], object)}
    model = make_model(nodes, inputs, weights, outputs=["size", "is_big", "counts"])
    model.opset_import[1].version = 2
    found = run_table(compile_model(model, tmp_path), rows.tolist())
    assert [it.tolist() for it in found] == [it.tolist() for it in on_onnxruntime(model)(inputs)]


def _refusal(example, tmp_path):
    with pytest.raises(CompileError) as caught:
        compile_model(example.trained()[1], tmp_path)
    return str(caught.value)


def test_text_that_cannot_be_split_or_given_back_is_refused(tmp_path):
    odd = CountVectorizer(token_pattern=r"\w+(?:'\w+)?")
    assert r"the pattern \w+(?:'\w+)?" in _refusal(Example(odd, "none", data.reviews), tmp_path)
    passing = Example(by_columns(("passthrough", ["city"])), "none", lambda it: it)
    assert "hands on the text of input 'city'" in _refusal(passing, tmp_path)
    hashing = Example(FeatureHasher(8, input_type="string"), "none", data.as_strings)
    assert "it reads strings" in _refusal(hashing, tmp_path)


def test_a_vocabulary_that_the_runtime_would_not_read_is_refused(tmp_path):
    words = [letter * (1 << 20) for letter in "abc"]
    example = Example(CountVectorizer(vocabulary=words), "none", data.reviews)
    assert "max_features" in _refusal(example, tmp_path)


def test_stop_words_that_an_export_may_have_lost_get_a_warning(tmp_path, caplog):
    with caplog.at_level(logging.WARNING, "dlr_compile"):
        adapt_classical_model(EXAMPLES["text_bigrams"].trained()[1], tmp_path)
    assert "stop_words.X" in caplog.text


@pytest.mark.parametrize(
    ("expression", "alphabet", "shortest"),
    [("[a-c']+", "''ac", 1), ("[ab][ab]{2,}", "ab", 3), (r"[\]x]{4,}", "]]xx", 4)],
)
def test_a_run_of_one_class_is_a_word(expression, alphabet, shortest):
    pattern = word_pattern(expression, has_ngrams=True)
    assert (pattern.alphabet, pattern.shortest) == (alphabet, shortest)


@pytest.mark.parametrize(
    "expression", [r"\w*", r"[a-z ]+", r"\b[a-z]+\b", r"\b\w+", "[[:alpha:]]+", r"[\p{L}]+"]
)
def test_any_other_pattern_is_not_taken_for_one(expression):
    assert word_pattern(expression, has_ngrams=True) is None
