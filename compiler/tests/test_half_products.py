"""Products in float16 against numpy in float64, on ARM's instructions and on their stand-in."""

import numpy as np
import pytest

from compiler.tests import harness
from compiler.tests.harness import floats, make_model, node
from compiler.tests.test_integer_kernels import convolved, running
from dlr_compile._passes import fp16
from dlr_compile._recipes.platforms import X86_64_V3
from dlr_compile._recipes.providers import find_recipe

PLATFORMS = {"avx2": X86_64_V3, "neon": find_recipe("aarch64_dotprod_half").platform}
# The error that the manual allows a result, as a share of the sum of its terms' magnitudes.
SHARE = 2e-3


@pytest.fixture(autouse=True)
def in_half(monkeypatch):
    def narrowed(main):
        narrowing = fp16.halving(main, multiplies_halves=True)
        return narrowing.applied_to(narrowing.layers)

    monkeypatch.setattr(harness, "run_passes", narrowed)


def assert_near(found, expected, magnitudes):
    np.testing.assert_array_less(np.abs(found - expected), SHARE * magnitudes + 1e-45)


@pytest.mark.parametrize("name", PLATFORMS)
def test_dense_layers_and_convolutions(name, tmp_path):
    weights = {"w": floats(203, 45) * 300, "b": floats(45), "filters": floats(26, 5, 3, 2) / 1000}
    window = {"pads": (1, 0, 2, 1), "strides": (2, 1)}
    nodes = [
        node("Gemm", "a w b", "dense"),
        node("Conv", "x filters", "sums", **window),
        node("Relu", "sums", "convolved"),
    ]
    # Most of these rows would overflow or vanish as they are, and each must keep its own digits.
    sizes = np.float32([1, 1e30, 1e-25, 7e4, 0, 3e-7, 1, 1e8])[:, None]
    inputs = {"a": floats(8, 203) * sizes, "x": floats(2, 5, 7, 6)}
    model = make_model(nodes, inputs, weights, {"a": ["rows", 203]})
    with running(model, PLATFORMS[name], tmp_path) as run:
        assert run.kernels.count("_half_") == 2
        for rows in (8, 1):
            a, x = inputs["a"][:rows].astype("float64"), inputs["x"].astype("float64")
            found = run({**inputs, "a": inputs["a"][:rows]})
            w, b, filters = weights.values()
            assert_near(found["dense"], a @ w + b, np.abs(a) @ np.abs(w) + np.abs(b))
            expected = np.maximum(convolved(x, filters, **window), 0)
            assert_near(found["convolved"], expected, convolved(abs(x), abs(filters), **window))


@pytest.mark.parametrize("name", PLATFORMS)
def test_no_run_overflows_and_a_nan_stays_in_its_row(name, tmp_path):
    rows = np.full((4, 512), 1.999, "float32")
    rows[1, 7], rows[2, 500] = np.nan, np.inf
    model = make_model(node("MatMul", "x w"), {"x": rows}, {"w": np.full((512, 24), 6e4, "f4")})
    with running(model, PLATFORMS[name], tmp_path) as run:
        y = run({"x": rows})["y"]
    # Equal terms all round the same way, which is the worst case.
    np.testing.assert_allclose(y[[0, 3]], 1.999 * 6e4 * 512, rtol=2**-6)
    assert np.isnan(y[1]).all()
    assert np.isposinf(y[2]).all()
