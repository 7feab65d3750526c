"""The models that the sweep tries, by name."""

import pandas as pd
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn import (
    calibration,
    cluster,
    decomposition,
    discriminant_analysis,
    ensemble,
    feature_selection,
    linear_model,
    multiclass,
    multioutput,
    naive_bayes,
    neighbors,
    neural_network,
    preprocessing,
    svm,
    tree,
)
from sklearn.compose import make_column_transformer as by_columns
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler
from xgboost import XGBClassifier, XGBRegressor

from compiler.tests.classical import boosters, data
from compiler.tests.classical.data import CATEGORIES, NUMBERS
from compiler.tests.classical.trial import Example, by_default

_KERNELS = ("linear", "poly", "rbf", "sigmoid")
_SMALL = {"n_estimators": 8, "max_depth": 3}
_QUIET = {"n_jobs": 1, "verbose": -1, **_SMALL}


def _in_float32(features):
    return lambda table: features(table).astype({"age": "float32", "visits": "float32"})


def _with_stop_words(vectorizer, features):
    model = by_default(vectorizer, features)
    model.metadata_props.add(key="stop_words.X", value=" ".join(vectorizer.get_stop_words()))
    return model


def _mixed(estimator):
    """The usual pipeline: imputed numbers, categories of text and of integers, and free text."""
    filled = SimpleImputer(missing_values="", strategy="most_frequent")
    columns = by_columns(
        (make_pipeline(SimpleImputer(), StandardScaler()), NUMBERS),
        (OneHotEncoder(handle_unknown="ignore"), ["city", "year"]),
        (make_pipeline(filled, OneHotEncoder(handle_unknown="ignore")), ["plan type"]),
        (TfidfVectorizer(), "review"),
        ("passthrough", ["is_member"]),
        sparse_threshold=0,
    )
    return make_pipeline(columns, estimator)


def _pipelines():
    doubles = data.with_unknown_categories
    floats = _in_float32(doubles)
    for name, estimator, target in [
        ("logistic", LogisticRegression(), "texts"),
        ("logistic_binary", LogisticRegression(), "two integers"),
        ("ridge", linear_model.Ridge(), "amount"),
        ("forest", ensemble.RandomForestClassifier(**_SMALL), "texts"),
        ("forest_regressor", ensemble.RandomForestRegressor(**_SMALL), "amount"),
        ("boosting", ensemble.GradientBoostingClassifier(**_SMALL), "two texts"),
        ("svc", svm.SVC(), "texts"),
        ("svr", svm.SVR(), "amount"),
        ("mlp", neural_network.MLPClassifier(8, max_iter=20), "texts"),
        ("knn", neighbors.KNeighborsClassifier(), "texts"),
    ]:
        yield f"mixed_{name}_float64", Example(_mixed(estimator), target, doubles)
        yield f"mixed_{name}_float32", Example(_mixed(estimator), target, floats)
    xgboost = _mixed(XGBClassifier(n_jobs=1, **_SMALL))
    yield "mixed_xgboost", Example(xgboost, "positions", floats, boosters.in_pipeline)
    lightgbm = _mixed(LGBMClassifier(**_QUIET))
    yield "mixed_lightgbm", Example(lightgbm, "texts", floats, boosters.in_pipeline)

    ordinal = OrdinalEncoder(
        handle_unknown="use_encoded_value", unknown_value=-1, encoded_missing_value=-2
    )
    rare = OneHotEncoder(max_categories=3)
    for name, encoder, features in [
        ("one_hot", OneHotEncoder(), pd.DataFrame),
        ("one_hot_dropping", OneHotEncoder(drop="first"), data.with_missing_cells),
        ("one_hot_infrequent", rare, pd.DataFrame),
        ("ordinal", OrdinalEncoder(), pd.DataFrame),
        ("ordinal_missing", OrdinalEncoder(), data.with_missing_cells),
        ("ordinal_unknown", ordinal, doubles),
        ("target", preprocessing.TargetEncoder(), doubles),
    ]:
        columns = by_columns((encoder, [*CATEGORIES, "year"]))
        yield f"encoder_{name}", Example(columns, "amount", features)
    columns = by_columns((OneHotEncoder(), [0, 1]), (CountVectorizer(), 2))
    yield "array_of_strings", Example(make_pipeline(columns, svm.SVC()), "texts", data.as_strings)
    columns = by_columns((StandardScaler(), NUMBERS), (OneHotEncoder(), ["year"]))
    numbers = make_pipeline(columns, LogisticRegression())
    yield "frame_of_numbers", Example(numbers, "integers", lambda it: it[[*NUMBERS, "year"]])


def _texts():
    characters = {"analyzer": "char", "ngram_range": (1, 3)}
    for name, vectorizer in {
        "counts": CountVectorizer(),
        "binary_cased": CountVectorizer(binary=True, lowercase=False),
        "bigrams": TfidfVectorizer(ngram_range=(1, 2)),
        "only_bigrams": CountVectorizer(ngram_range=(2, 2), min_df=2),
        "few": TfidfVectorizer(max_features=5, stop_words="english", norm="l1"),
        "sublinear": TfidfVectorizer(sublinear_tf=True),
        "any_length": CountVectorizer(token_pattern=r"(?u)\b\w+\b", ngram_range=(1, 2)),
        "no_spaces": CountVectorizer(token_pattern=r"\S+"),
        "letters": CountVectorizer(token_pattern=r"[a-z']{2,}", ngram_range=(1, 2)),
        "whole_words": CountVectorizer(token_pattern=r"\b[a-z]{2,}\b"),
        "characters": CountVectorizer(**characters),
        "union": make_union(CountVectorizer(), TfidfVectorizer(**characters)),
    }.items():
        yield f"text_{name}", Example(vectorizer, "none", data.reviews)
    vectorizer = TfidfVectorizer(ngram_range=(1, 2), stop_words="english")
    yield "text_stop_words", Example(vectorizer, "none", data.reviews, _with_stop_words)
    for name, estimator in {
        "multinomial": naive_bayes.MultinomialNB(),
        "complement": naive_bayes.ComplementNB(),
    }.items():
        pipeline = make_pipeline(TfidfVectorizer(), estimator)
        yield f"text_{name}", Example(pipeline, "texts", data.reviews)


def _support_vectors():
    for kernel in _KERNELS:
        options = {"kernel": kernel, "coef0": 0.5, "gamma": 0.2}
        for target in ("texts", "two integers"):
            name = f"{kernel}_{target.replace(' ', '_')}"
            yield f"svc_{name}", Example(svm.SVC(**options), target)
            yield f"svc_probability_{name}", Example(svm.SVC(probability=True, **options), target)
        yield f"nu_svc_{kernel}", Example(svm.NuSVC(nu=0.8, **options), "integers")
        yield f"svr_{kernel}", Example(svm.SVR(**options), "amount")
        yield f"one_class_{kernel}", Example(svm.OneClassSVM(**options), "none")
    yield "nu_svc_probability", Example(svm.NuSVC(probability=True), "two texts")
    yield "nu_svr", Example(svm.NuSVR(), "amount")
    yield "svc_pairs", Example(svm.SVC(decision_function_shape="ovo"), "texts")
    yield "svc_float64", Example(svm.SVC(probability=True), "texts", data.as_doubles)
    far = Example(svm.SVR(gamma=1), "amount", lambda table: data.as_floats(table) + 1000)
    yield "svr_far_from_origin", far


def _estimators():
    voters = [("linear", LogisticRegression()), ("tree", tree.DecisionTreeClassifier(max_depth=3))]
    for classifier in [
        LogisticRegression(),
        linear_model.RidgeClassifier(),
        svm.LinearSVC(),
        linear_model.SGDClassifier(loss="log_loss"),
        tree.DecisionTreeClassifier(max_depth=4),
        ensemble.RandomForestClassifier(**_SMALL),
        ensemble.ExtraTreesClassifier(**_SMALL),
        ensemble.GradientBoostingClassifier(**_SMALL),
        ensemble.HistGradientBoostingClassifier(max_iter=8),
        ensemble.AdaBoostClassifier(n_estimators=4),
        ensemble.BaggingClassifier(n_estimators=3),
        ensemble.VotingClassifier(voters, voting="soft", flatten_transform=False),
        ensemble.StackingClassifier(voters),
        calibration.CalibratedClassifierCV(svm.SVC(), ensemble=False),
        multiclass.OneVsRestClassifier(LogisticRegression()),
        neighbors.KNeighborsClassifier(weights="distance"),
        naive_bayes.GaussianNB(),
        naive_bayes.BernoulliNB(),
        neural_network.MLPClassifier(8, max_iter=20),
    ]:
        for target in ("texts", "two integers"):
            name = f"{type(classifier).__name__}_{target.replace(' ', '_')}"
            yield name, Example(classifier, target)
    for regressor in [
        linear_model.LinearRegression(),
        svm.LinearSVR(),
        ensemble.GradientBoostingRegressor(**_SMALL),
        ensemble.HistGradientBoostingRegressor(max_iter=8),
        neighbors.KNeighborsRegressor(),
        neural_network.MLPRegressor(hidden_layer_sizes=8, max_iter=20),
    ]:
        yield type(regressor).__name__, Example(regressor, "amount")
    yield "discriminant", Example(discriminant_analysis.LinearDiscriminantAnalysis(), "texts")
    yield (
        "weighted_neighbours",
        Example(neighbors.KNeighborsRegressor(weights="distance"), "amount"),
    )
    yield "two_amounts", Example(ensemble.RandomForestRegressor(**_SMALL), "amounts")
    yield "two_targets", Example(multioutput.MultiOutputClassifier(voters[0][1]), "two targets")
    isolation = ensemble.IsolationForest(n_estimators=3)
    yield "isolation_forest", Example(isolation, "none", export=boosters.in_pipeline)
    yield "k_means", Example(cluster.KMeans(3), "none")
    steps = (preprocessing.PolynomialFeatures(), feature_selection.SelectKBest(k=6))
    reduced = make_pipeline(*steps, preprocessing.MinMaxScaler(), decomposition.PCA(3))
    yield "reduction", Example(reduced, "texts")


def _missing_numbers():
    missing = data.with_missing_floats
    histogram = ensemble.HistGradientBoostingClassifier(max_iter=8)
    yield "missing_histogram", Example(histogram, "texts", missing)
    columns = by_columns((OrdinalEncoder(), CATEGORIES), ("passthrough", ["income"]))
    yield (
        "missing_ordinals",
        Example(make_pipeline(columns, histogram), "texts", data.with_missing_cells),
    )
    yield "missing_ordinal_floats", Example(OrdinalEncoder(), "none", lambda it: missing(it)[:, 2:])
    yield "missing_by_neighbours", Example(KNNImputer(), "none", missing)
    for name, estimator, target in [
        ("xgboost", XGBClassifier(n_jobs=1, **_SMALL), "positions"),
        ("xgboost_binary", XGBClassifier(n_jobs=1, **_SMALL), "two positions"),
        ("xgboost_regressor", XGBRegressor(n_jobs=1, **_SMALL), "amount"),
        ("lightgbm", LGBMClassifier(**_QUIET), "texts"),
        ("lightgbm_binary", LGBMClassifier(**_QUIET), "two texts"),
        ("lightgbm_integers", LGBMClassifier(**_QUIET), "two integers"),
        ("lightgbm_regressor", LGBMRegressor(**_QUIET), "amount"),
    ]:
        yield name, Example(estimator, target, missing, boosters.alone)


EXAMPLES = {
    name: example
    for group in (_pipelines, _texts, _support_vectors, _estimators, _missing_numbers)
    for name, example in group()
}
