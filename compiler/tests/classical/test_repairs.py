"""Where skl2onnx's export differs from scikit-learn, the model is right or is refused."""

import numpy as np
import onnx
import pandas as pd
import pytest
from skl2onnx import to_onnx
from sklearn.compose import make_column_transformer as by_columns
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer, TfidfVectorizer
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    Binarizer,
    MinMaxScaler,
    OneHotEncoder,
    OrdinalEncoder,
    StandardScaler,
)
from sklearn.tree import DecisionTreeRegressor
from xgboost import XGBClassifier

from compiler.tests.classical import boosters, data
from compiler.tests.classical.trial import (
    Example,
    assert_agrees,
    compile_model,
    rows_of,
    run_table,
    try_example,
)
from compiler.tests.harness import on_onnxruntime
from dlr_compile import CompileError
from dlr_compile._onnx.classical.adaptation import adapt_classical_model


def _assert_adapted_agrees(estimator, model, rows, folder):
    """Runs the rewritten model on onnxruntime, which is quicker than compiling it."""
    adapt_classical_model(model, folder)
    names = [it.name for it in model.graph.input]
    is_frame = isinstance(rows, pd.DataFrame)
    inputs = {name: rows[[name]].to_numpy() if is_frame else rows for name in names}
    outputs = on_onnxruntime(model)(inputs)
    assert_agrees(estimator, rows, outputs)


def _try(example, folder):
    _assert_adapted_agrees(*example.trained(), example.new_rows(), folder)


@pytest.mark.parametrize("features", [data.as_floats, data.as_doubles])
def test_a_discriminant_of_two_classes_has_its_own_odds(features, tmp_path):
    _try(Example(LinearDiscriminantAnalysis(), "two integers", features), tmp_path)
    pipeline = make_pipeline(StandardScaler(), LinearDiscriminantAnalysis())
    example = Example(pipeline, "two integers", features)
    with pytest.raises(CompileError, match="linear_classifier"):
        _try(example, tmp_path)
    estimator, model = example.trained()
    model.metadata_props.add(key="linear_classifier", value="LinearDiscriminantAnalysis")
    _assert_adapted_agrees(estimator, model, example.new_rows(), tmp_path)


@pytest.mark.parametrize("is_regression", [True, False])
def test_a_softmax_that_is_meant_stays(is_regression, tmp_path):
    _, model = Example(LinearDiscriminantAnalysis(), "two integers").trained()
    if is_regression:
        model.graph.name = "ONNX(LogisticRegression)"
    else:
        model.producer_name = "by hand"
    adapt_classical_model(model, tmp_path)
    assert "SOFTMAX" in onnx.printer.to_text(model)


@pytest.mark.parametrize("categories", [[2, 5], [2.0, 2.5], [2.0, np.nan]])
def test_an_unknown_number_is_no_ordinal(categories, tmp_path):
    rows = np.array([categories]).T
    encoder = OrdinalEncoder().fit(rows)
    folder = compile_model(to_onnx(encoder, rows), tmp_path)
    assert_agrees(encoder, rows, run_table(folder, rows_of(rows)))
    assert "one of the categories, found 7" in run_table(folder, [[2], [7]])
    assert (folder / "cases").exists()


def test_the_text_nan_is_not_a_missing_cell(tmp_path):
    for number, cell in enumerate(["nan", np.nan]):
        rows = np.array([["Paris"], [cell]], object)
        encoder = OrdinalEncoder().fit(rows)
        (folder := tmp_path / str(number)).mkdir()
        compiled = compile_model(to_onnx(encoder, rows.astype(str)), folder)
        assert_agrees(encoder, rows, run_table(compiled, rows_of(rows)))


def test_a_fraction_is_not_the_category_below_it(tmp_path):
    known, rows = np.array([[1.0], [2.0]]), np.array([[1.5], [2.0], [7.0]])
    encoder = OneHotEncoder(handle_unknown="ignore").fit(known)
    _assert_adapted_agrees(encoder, to_onnx(encoder, known), rows, tmp_path)


def test_a_sublinear_count_may_be_a_fraction(tmp_path):
    rows = np.array([[0, 0.5, 3], [1, 0, 0.25]], "float32")
    transformer = TfidfTransformer(sublinear_tf=True).fit(rows)
    _assert_adapted_agrees(transformer, to_onnx(transformer, rows), rows, tmp_path)


def test_neighbours_are_weighted_in_an_old_opset(tmp_path):
    def export(estimator, features):
        return to_onnx(estimator, features[:1], target_opset=10)

    _try(Example(KNeighborsRegressor(weights="distance"), "amount", export=export), tmp_path)


def test_a_tree_rounds_a_double_as_scikit_learn_does(tmp_path):
    tenths = np.arange(41)[:, None] / 10
    tree = DecisionTreeRegressor().fit(tenths[::2], tenths[::2, 0])
    _assert_adapted_agrees(tree, to_onnx(tree, tenths), tenths, tmp_path)


def _boosted(*steps, features=lambda table: table):
    pipeline = make_pipeline(*steps, XGBClassifier(n_jobs=1, n_estimators=10))
    return Example(pipeline, "two positions", features, boosters.in_pipeline)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_xgboost_takes_the_same_branch_at_a_value_that_it_saw(dtype, tmp_path):
    example = _boosted(StandardScaler(), features=lambda it: it[data.NUMBERS].astype(dtype))
    seen = example.features(data.customers(data.TRAINING_ROWS, seed=1))
    _assert_adapted_agrees(*example.trained(), seen, tmp_path)


@pytest.mark.parametrize("sparse_threshold", [0, 1])
def test_xgboost_reads_zeros_as_missing_only_if_they_were(sparse_threshold, tmp_path):
    def example(numbers):
        steps = (numbers, ["age"]), (OneHotEncoder(), ["visits", "year"])
        return _boosted(by_columns(*steps, sparse_threshold=sparse_threshold))

    _try(example("passthrough"), tmp_path)
    if sparse_threshold:
        with pytest.raises(CompileError, match="sparse_threshold=0"):
            _try(example(make_pipeline(SimpleImputer(), StandardScaler())), tmp_path)


@pytest.mark.parametrize("vectorizer", [CountVectorizer(), TfidfVectorizer()])
def test_xgboost_reads_an_absent_word_as_missing(vectorizer, tmp_path):
    try_example(_boosted(vectorizer, features=data.reviews), tmp_path)


@pytest.mark.parametrize("step", [SelectKBest(k=3), Binarizer()])
def test_a_missing_value_is_followed_past_a_scaler(step, tmp_path):
    example = Example(make_pipeline(StandardScaler(), step, LogisticRegression()), "texts")
    (described,) = adapt_classical_model(example.trained()[1], tmp_path)["TableColumns"]["Inputs"]
    assert described["Required"] == [(0, 4)]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_missing_value_is_followed_from_the_columns_of_a_frame(dtype, tmp_path):
    pipeline = make_pipeline(StandardScaler(), LogisticRegression())
    example = Example(pipeline, "texts", lambda it: it[data.NUMBERS].astype(dtype))
    inputs = adapt_classical_model(example.trained()[1], tmp_path)["TableColumns"]["Inputs"]
    assert [it["Required"] for it in inputs] == [[(0, 1)]] * 3


@pytest.mark.parametrize("scaler", [StandardScaler(), MinMaxScaler()])
def test_floats_after_a_column_of_integers_keep_their_fractions(scaler, tmp_path):
    pipeline = make_pipeline(scaler, LogisticRegression())
    try_example(Example(pipeline, "texts", lambda it: it[["visits", "age", "income"]]), tmp_path)
