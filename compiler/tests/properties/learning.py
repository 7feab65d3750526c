"""Generators for the operators of classical machine learning."""

import numpy as np

from compiler.tests.properties.draw import generator

_TRANSFORMS = ("NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO")
_MODES = ("LEQ", "LT", "GTE", "GT", "EQ", "NEQ")
_FEATURES = 3


def _reals(d, count):
    return [d.form.randint(-4, 4) / 4 for _ in range(count)]


def _samples(d, dtype="float32", has_gaps=False):
    shape = [d.size(), _FEATURES]
    values = d.values(shape, dtype)
    return d.tensor(shape, values=np.where(values == 1, np.nan, values) if has_gaps else values)


@generator
def features(d):
    count = d.pick(1, _FEATURES)
    match d.pick("Scaler", "Normalizer", "Binarizer", "Imputer", "Extractor", "Label", "OneHot"):
        case "Scaler":
            x = _samples(d, d.pick("float32", "float64", "int64"))
            d.node("ai.onnx.ml.Scaler", x, offset=_reals(d, count), scale=_reals(d, count))
        case "Normalizer":
            d.node("ai.onnx.ml.Normalizer", _samples(d), norm=d.pick("MAX", "L1", "L2"))
        case "Binarizer":
            d.node("ai.onnx.ml.Binarizer", _samples(d), threshold=0.25)
        case "Imputer":
            options = {"imputed_value_floats": _reals(d, count)}
            missing = d.pick(np.nan, 0.0)
            x = _samples(d, has_gaps=True)
            d.node("ai.onnx.ml.Imputer", x, replaced_value_float=missing, **options)
        case "Extractor":
            indexes = d.argument(d.indexes([2], _FEATURES) % (_FEATURES + d.is_odd()))
            d.node("ai.onnx.ml.ArrayFeatureExtractor", _samples(d), indexes)
        case "Label":
            table = {"keys_int64s": [4, -2, 0], "values_floats": _reals(d, 3)}
            d.node("ai.onnx.ml:2.LabelEncoder", _samples(d, "int64"), default_float=9.0, **table)
        case _:
            x = _samples(d, d.pick("int64", "float32"))
            d.node("ai.onnx.ml.OneHotEncoder", x, cats_int64s=[1, -1, 0, 5], zeros=d.flag())


@generator
def linear_models(d):
    count = d.pick(1, 2, 3)
    options = {
        "coefficients": _reals(d, count * _FEATURES),
        "intercepts": _reals(d, count),
        "post_transform": d.pick(*_TRANSFORMS),
    }
    if d.flag():
        d.node("ai.onnx.ml.LinearRegressor", _samples(d), targets=count, **options)
    else:
        labels = [7, 3, 5][: max(count, 2)]
        x = _samples(d)
        d.node("ai.onnx.ml.LinearClassifier", x, outputs=2, classlabels_ints=labels, **options)


def _trees(d, prefix, targets, lowest):
    """Complete trees, in which node n has the children 2n + 1 and 2n + 2."""
    nodes = []
    votes = []
    for tree in range(d.pick(1, 3)):
        splits = d.pick(1, 3, 7)
        for n in range(splits):
            test = (f"BRANCH_{d.pick(*_MODES)}", d.form.randrange(_FEATURES), *_reals(d, 1))
            nodes.append((tree, n, *test, 2 * n + 1, 2 * n + 2, d.flag()))
        for n in range(splits, 2 * splits + 1):
            nodes.append((tree, n, "LEAF", 0, 0.0, 0, 0, 0))
            votes += [(tree, n, it, d.form.uniform(lowest, 0.4)) for it in range(targets)]
    names = ("treeids", "nodeids", "modes", "featureids", "values", "truenodeids", "falsenodeids")
    columns = [f"nodes_{name}" for name in (*names, "missing_value_tracks_true")]
    columns += [f"{prefix}_{name}" for name in ("treeids", "nodeids", "ids", "weights")]
    return dict(zip(columns, [*zip(*nodes, strict=True), *zip(*votes, strict=True)], strict=True))


@generator
def forests(d):
    count = d.pick(1, 2, 3)
    x = _samples(d, has_gaps=True)
    options = {"post_transform": d.pick(*_TRANSFORMS), "base_values": d.maybe(_reals(d, count))}
    if d.flag():
        options |= _trees(d, "target", count, -0.4)
        options["aggregate_function"] = d.pick("SUM", "AVERAGE", "MIN", "MAX")
        d.node("ai.onnx.ml.TreeEnsembleRegressor", x, n_targets=count, **options)
    else:
        options |= _trees(d, "class", count, d.pick(0, -0.4))
        options["classlabels_int64s"] = d.pick([0, 1, 2], [7, 3, 5])[: max(count, 2)]
        d.node("ai.onnx.ml.TreeEnsembleClassifier", x, outputs=2, **options)


@generator
def grams(d):
    d.since(9)
    shape = [*d.shape(0, 1), d.size(least=3)]
    shortest = d.pick(1, 2)
    d.node(
        "TfIdfVectorizer",
        d.tensor(shape, values=d.data.integers(0, 3, shape)),
        mode=d.pick("TF", "IDF", "TFIDF"),
        min_gram_length=shortest,
        max_gram_length=d.form.randint(shortest, 3),
        max_skip_count=d.pick(0, 1, 4),
        pool_int64s=[0, 2, 0, 1, 2, 2, 0, 1, 2],
        ngram_counts=[0, 2, 6],
        ngram_indexes=d.form.sample(range(5), 5),
        weights=d.maybe(_reals(d, 5)),
    )
