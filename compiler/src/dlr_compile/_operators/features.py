"""The operators of ai.onnx.ml that prepare features, and TfIdfVectorizer."""

import math

import numpy as np

from dlr_compile._codegen.elements import Elements, Indices
from dlr_compile._codegen.function import Function
from dlr_compile._codegen.scalar import Scalar
from dlr_compile._codegen.sorting import first_where, is_less
from dlr_compile._dtypes import FLOATS
from dlr_compile._ir.activations import as_rows
from dlr_compile._ir.compute import compute, update
from dlr_compile._ir.graph import InvalidError, UnsupportedError
from dlr_compile._ir.layout import broadcast_to, concatenate, full, reshape, unsqueeze
from dlr_compile._ir.positions import within
from dlr_compile._ir.reductions import reduce
from dlr_compile._ir.tensor import Tensor, constant, where
from dlr_compile._operators.call import Call, operator
from dlr_compile._operators.gather import gather
from dlr_compile._operators.padding import Pads, pad_with

ML = "ai.onnx.ml"
NO_STRINGS = "dlr has no tensors of strings; number them, and look the numbers up in the app"
# In cheap operations.
_SEARCH_COST = 32


def as_floats(x: Tensor) -> Tensor:
    return x if x.dtype == "float64" else x.cast("float32")


def _per_feature(values: list[float], x: Tensor) -> Tensor:
    """One value serves for all the features."""
    return broadcast_to(constant(values, x.dtype), x.shape[-1:])


@operator("ArrayFeatureExtractor", domain=ML)
def extract_features(call: Call) -> Tensor:
    x, indices = call.inputs()
    rows = reshape(x, [1, x.size]) if x.rank == 1 else x
    return gather(rows, within(reshape(indices, [indices.size]), rows.shape[-1], "an index"), -1)


@operator("Binarizer", domain=ML)
def binarise(call: Call) -> Tensor:
    threshold: float = call.attribute("threshold")
    return (as_floats(call.input()) > threshold).cast(call.input().dtype)


@operator("Scaler", domain=ML)
def scale(call: Call) -> Tensor:
    x = as_floats(call.input())
    offset = _per_feature(call.attribute("offset", [0]), x)
    return ((x - offset) * _per_feature(call.attribute("scale", [1]), x)).cast("float32")


@operator("Normalizer", domain=ML)
def normalise(call: Call) -> Tensor:
    x = call.input().cast("float32")
    match call.choice("norm", "MAX", "L1", "L2"):
        case "MAX":
            norm = reduce("maximum", x, [-1])
        case "L1":
            norm = reduce("add", x.apply("abs"), [-1])
        case _:
            norm = reduce("add", x * x, [-1]).apply("sqrt")
    return where(norm.apply("equal", 0), x, x / norm)


@operator("Imputer", domain=ML)
def impute(call: Call) -> Tensor:
    call.ignore("replaced_value_float", "replaced_value_int64")
    x = call.input()
    kind = "float" if x.dtype in FLOATS else "int64"
    missing = call.attribute(f"replaced_value_{kind}")
    is_missing = x.apply("is_nan") if math.isnan(missing) else x.apply("equal", missing)
    return where(is_missing, _per_feature(call.required(f"imputed_value_{kind}s"), x), x)


@operator("OneHotEncoder", domain=ML)
def encode_one_hot(call: Call) -> Tensor:
    if (listed := call.attribute("cats_int64s")) is None:
        raise UnsupportedError(NO_STRINGS)
    x = call.input().cast("int64")
    is_hot = unsqueeze(x, -1).apply("equal", constant(listed, "int64"))
    if call.attribute("zeros"):
        return is_hot.cast("float32")

    def body(code: Function, at: Indices, x: Elements, is_hot: Elements, known: Elements) -> Scalar:
        code.check(known[at[:-1]], "expected one of the categories, found {}", x[at[:-1]])
        return is_hot[at]

    is_known = reduce("maximum", is_hot, [-1], keep=False)
    return compute("one_hot", is_hot.shape, "float32", [x, is_hot, is_known], body)


@operator("FeatureVectorizer", domain=ML)
def join_features(call: Call) -> Tensor:
    parts = []
    for x, width in zip(call.inputs(), call.required("inputdimensions"), strict=True):
        rows = as_rows(x, 1) if x.rank > 1 else reshape(x, [1, x.size])
        pads: Pads = [(0, 0), (0, width - rows.shape[1])]
        parts.append(pad_with(rows.cast("float32"), pads, constant(0, "float32")))
    return concatenate(parts, 1)


def _column(call: Call, name: str) -> Tensor:
    found: Tensor | None = call.attribute(f"{name}_tensor")
    for kind, dtype in (("floats", "float32"), ("int64s", "int64")):
        if (listed := call.attribute(f"{name}_{kind}")) is not None:
            found = constant(listed, dtype)
    if found is None or found.dtype == "string":
        raise UnsupportedError(NO_STRINGS)
    return found


@operator("LabelEncoder", domain=ML)
def encode_labels(call: Call) -> Tensor:
    call.ignore("default_float", "default_int64", "default_string")
    x = call.input()
    keys = _column(call, "keys")
    values = _column(call, "values")
    if keys.dtype != x.dtype or keys.shape != values.shape:
        raise InvalidError(f"cannot map {x} from the keys {keys} to the values {values}")
    given = call.attribute("default_tensor")
    kind = "float" if values.dtype in FLOATS else "int64"
    default = given.known.item() if given else call.attribute(f"default_{kind}")
    distinct, firsts = np.unique(np.asarray(keys.known), return_index=True)
    count = len(distinct)

    def body(code: Function, at: Indices, x: Elements, keys: Elements, values: Elements) -> Scalar:
        key = x[at]
        place = first_where(code, count, lambda position: ~is_less(keys[position], key))
        is_found = code.only_if(place < count, lambda: ~is_less(key, keys[place]), False)
        return code.only_if(is_found, lambda: values[place], default)

    tables = [constant(distinct), constant(np.asarray(values.known)[firsts])]
    return compute("encode_labels", x.shape, values.dtype, [x, *tables], body, _SEARCH_COST)


def _gram_tree(call: Call) -> Tensor:
    """A row for each prefix of an n-gram, sorted: its parent, last token, number and column.

    The empty prefix has the number 0. One that is no n-gram itself has the column -1.
    """
    if (pool := call.attribute("pool_int64s")) is None:
        raise UnsupportedError(NO_STRINGS)
    starts = call.required("ngram_counts")
    grams = [
        pool[first : first + length]
        for length, (start, stop) in enumerate(
            zip(starts, [*starts[1:], len(pool)], strict=True), 1
        )
        for first in range(start, stop, length)
    ]
    columns = call.required("ngram_indexes")
    if len(columns) != len(grams) or min(columns, default=-1) < 0:
        raise InvalidError(f"expected an index of at least 0 for each of {len(grams)} n-grams")
    rows: dict[tuple[int, int], list[int]] = {}
    for gram, column in zip(grams, columns, strict=True):
        row = [0, 0, 0, -1]
        for token in gram:
            row = rows.setdefault((row[2], token), [row[2], token, len(rows) + 1, -1])
        row[3] = column
    return constant(sorted(rows.values()), "int64")


def _extended(code: Function, tree: Elements, prefix: Scalar, token: Scalar) -> Indices:
    """The number and the column of the prefix that is one token longer, or -1 for both."""

    def is_past(row: Scalar) -> Scalar:
        return tree[row, 0].equals(prefix).choose(tree[row, 1] >= token, tree[row, 0] > prefix)

    row = first_where(code, tree.shape[0] - 1, is_past)
    is_found = tree[row, 0].equals(prefix) & tree[row, 1].equals(token)
    return is_found.choose(tree[row, 2], -1), is_found.choose(tree[row, 3], -1)


@operator("TfIdfVectorizer")
def count_grams(call: Call) -> Tensor:
    x = call.input()
    tree = _gram_tree(call)
    if x.rank not in (1, 2):
        raise InvalidError(f"expected tokens of rank 1 or 2, found {x}")
    shortest = call.required("min_gram_length")
    longest = call.required("max_gram_length")
    farthest = call.required("max_skip_count") + 1
    length = x.shape[-1]

    def body(code: Function, row: Indices, x: Elements, tree: Elements, counts: Elements) -> None:
        strides = code.scalar(length).minimum(farthest)
        with code.loop(1, strides + 1) as stride, code.loop(0, length) as start:
            # A single token is the same at every stride, and counts once.
            least = stride.equals(1).choose(shortest, max(shortest, 2))
            prefix = code.variable(0)
            taken = code.variable(0)

            def position() -> Scalar:
                return start + taken.get() * stride

            with code.while_true(
                lambda: (prefix.get() >= 0) & (taken.get() < longest) & (position() < length)
            ):
                token = x[(*row, position())].cast("int64")
                number, column = _extended(code, tree, prefix.get(), token)
                prefix.set(number)
                taken.set(taken.get() + 1)
                with code.when((column >= 0) & (taken.get() >= least)):
                    counts[(*row, column)] += 1

    zeros = full([*x.shape[:-1], max(call.required("ngram_indexes")) + 1], 0, "float32")
    counts = update("count_grams", x.shape[:-1], [x, tree], zeros, body, length * _SEARCH_COST)
    mode = call.choice("mode", "TF", "IDF", "TFIDF")
    weights = _column_weights(call)
    if mode == "TF":
        return counts
    return (counts.apply("minimum", 1) if mode == "IDF" else counts) * _per_feature(weights, counts)


def _column_weights(call: Call) -> list[float]:
    """The attribute has them in the order of the pool."""
    columns = call.required("ngram_indexes")
    pairs = {*zip(columns, call.attribute("weights") or [1] * len(columns), strict=True)}
    if len(weights := dict(pairs)) < len(pairs):
        raise UnsupportedError("n-grams of different weights share a column; give each its own")
    return [weights.get(column, 0) for column in range(max(columns) + 1)]
