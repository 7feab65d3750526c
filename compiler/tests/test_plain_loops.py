"""The plain loops that take several ways, or work in blocks, at sizes that reach each."""

import numpy as np
import pytest

from compiler.tests.cores import on_each_core
from compiler.tests.harness import assert_matches, compiled, floats, ints, make_model, node

RANDOM = np.random.default_rng(0)


def _with_ties(dtype, *shape):
    """Values from the type's whole range, of which many are equal."""
    if "float" in dtype:
        special = [np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, 1e-7, -1e-7]
        values = np.concatenate([special, RANDOM.normal(0, 9, 200)]).astype(dtype)
    else:
        limits = np.iinfo(dtype)
        values = RANDOM.integers(limits.min, limits.max, 200, dtype, endpoint=True)
        values[:3] = limits.min, limits.max, 0
    return RANDOM.choice(values, shape)


@pytest.mark.parametrize("largest", [0, 1])
@pytest.mark.parametrize(
    "dtype", ["float16", "float32", "float64", "int8", "uint8", "int32", "int64", "uint64"]
)
def test_top_k_gives_the_start_of_a_stable_sort(dtype, largest):
    top_k = node("TopK", "x k", "values places", axis=1, largest=largest)
    example = {"x": _with_ties(dtype, 2, 5, 3), "k": ints(1)}
    model = compiled(make_model(top_k, example, shapes={"x": [2, "n", 3]}))
    sizes = [(0, 0), (9, 0), (1, 1), (33, 1), (64, 20), (192, 192), (193, 193), (1000, 62)]
    for length, k in [*sizes, (1000, 63), (1029, 5), (3000, 3000)]:
        x = _with_ties(dtype, 2, length, 3)
        ranks = np.unique(x, return_inverse=True)[1].reshape(x.shape)
        order = np.argsort(-ranks if largest else ranks, axis=1, kind="stable")[:, :k]
        values, places = model({"x": x, "k": ints(k)})
        np.testing.assert_array_equal(places, order)
        np.testing.assert_array_equal(values, np.take_along_axis(x, order, 1))


@pytest.mark.parametrize(("length", "k"), [(500, 3), (40, 7), (500, 400)])
def test_top_k_of_fixed_sizes(length, k):
    given = {"x": floats(3, length)}
    assert_matches(make_model(node("TopK", "x k", "values places"), given, {"k": ints(k)}), given)


@pytest.mark.parametrize("dtype", ["float32", "int64"])
@pytest.mark.parametrize(("exclusive", "reverse"), [(0, 0), (1, 0), (0, 1), (1, 1)])
def test_running_sums_of_columns(dtype, exclusive, reverse):
    shapes = [(2, 5, 600), (1, 1, 256), (3, 0, 9), (2, 4, 1), (2, 3, 0)]
    sets = [{"x": (99 * floats(*shape)).astype(dtype)} for shape in shapes]
    sums = node("CumSum", "x axis", exclusive=exclusive, reverse=reverse)
    model = make_model(sums, sets[0], {"axis": np.array(1)}, {"x": ["a", "b", "c"]})
    assert_matches(model, *sets, rtol=0, atol=0)


def test_running_sums_of_halves_are_rounded_only_when_stored():
    x = np.ones((3000, 8), "float16")
    model = compiled(make_model(node("CumSum", "x axis"), {"x": x}, {"axis": np.array(0)}))
    np.testing.assert_array_equal(model({"x": x})[0], x.cumsum(0, "float64").astype("float16"))


@on_each_core
def test_tanh_of_float64_is_right_to_the_last_bits(platform):
    sizes = np.exp(np.linspace(-740, 700, 20_000))
    special = [np.nan, np.inf, -np.inf, 0.0, -0.0]
    x = np.concatenate([special, sizes, -sizes, np.linspace(-21, 21, 100_000)])
    (found,) = compiled(make_model(node("Tanh", "x"), {"x": x}), platform=platform)({"x": x})
    expected = np.tanh(x.astype("longdouble"))
    np.testing.assert_allclose(found, expected, rtol=6e-16, atol=0)
    np.testing.assert_array_equal(np.signbit(found[1:]), np.signbit(x[1:]))


def _uneven_forest(trees):
    """Trees of random shapes, of which some are a single leaf."""
    nodes, votes = [], []
    for tree in range(trees):
        depths = [0]
        for number, depth in enumerate(depths):
            if RANDOM.uniform() < 0.85 - depth / 15:
                mode = RANDOM.choice(["BRANCH_LEQ", "BRANCH_LT", "BRANCH_GT", "BRANCH_NEQ"])
                test = (str(mode), RANDOM.integers(5), RANDOM.integers(-3, 4) / 4)
                nodes.append((tree, number, *test, len(depths), len(depths) + 1, number % 2))
                depths.extend([depth + 1] * 2)
            else:
                nodes.append((tree, number, "LEAF", 0, 0.0, 0, 0, 0))
                votes += [(tree, number, target, RANDOM.normal()) for target in range(2)]
    names = "treeids nodeids modes featureids values truenodeids falsenodeids"
    columns = [f"nodes_{name}" for name in (*names.split(), "missing_value_tracks_true")]
    columns += [f"target_{name}" for name in ("treeids", "nodeids", "ids", "weights")]
    return dict(zip(columns, [*zip(*nodes, strict=True), *zip(*votes, strict=True)], strict=True))


@pytest.mark.parametrize("trees", [5, 32, 75])
def test_a_forest_of_uneven_trees_on_any_number_of_rows(trees):
    forest = node(
        "TreeEnsembleRegressor", "x", domain="ai.onnx.ml", n_targets=2, **_uneven_forest(trees)
    )
    sets = [{"x": np.round(floats(rows, 5) * 4) / 4} for rows in (100, 1, 32, 33)]
    sets[0]["x"][::3, 1] = np.nan
    assert_matches(make_model(forest, sets[0], shapes={"x": ["rows", 5]}), *sets)


@pytest.mark.parametrize("mode", ["LEQ", "LT", "GTE", "GT", "EQ", "NEQ"])
def test_only_inequality_holds_for_a_threshold_of_nan(mode):
    nodes = {"treeids": [0] * 3, "nodeids": [0, 1, 2], "featureids": [0] * 3}
    nodes |= {"modes": [f"BRANCH_{mode}", "LEAF", "LEAF"], "values": [np.nan, 0.0, 0.0]}
    nodes |= {"truenodeids": [1, 0, 0], "falsenodeids": [2, 0, 0]}
    votes = {"treeids": [0, 0], "nodeids": [1, 2], "ids": [0, 0], "weights": [1.0, 2.0]}
    attributes = {f"nodes_{name}": it for name, it in nodes.items()}
    attributes |= {f"target_{name}": it for name, it in votes.items()}
    tree = node("TreeEnsembleRegressor", "x", domain="ai.onnx.ml", n_targets=1, **attributes)
    inputs = {"x": np.float32([[-1], [np.inf], [np.nan]])}
    assert_matches(make_model(tree, inputs), inputs)
