"""The kernel that takes both products of attention, and what lies between them."""

import numpy as np
import pytest

from compiler.tests.cores import PLATFORMS, kinds, on_each_core, variants
from compiler.tests.harness import assert_matches, floats, ints, make_model, node

HEADS = 3
WIDTH = 21
NUMBERS = {"root": np.float32(3), "zero": np.float32(0), "never": np.float32(-np.inf)}
SHAPES = {
    "q": ["batch", "queries", HEADS, 10],
    "k": ["batch", "keys", HEADS, 10],
    "v": ["batch", "keys", HEADS, WIDTH],
    "mask": ["batch", 1, "queries", "keys"],
}
SIZES = [(2, 7, 19), (1, 1, 1), (1, 103, 70), (0, 2, 2), (1, 0, 3)]
# For each core, the tiles of the two products if the sizes are open.
OPEN_TILES = {"avx2": "4x24_4x24", "sse2": "4x12_4x12", "wide": "6x64_8x32", "narrow": "5x16_7x12"}
# The kernels that a run with only a few queries takes instead.
FOR_FEW_QUERIES = ["attention_chunks_1_heads", "attention_merge"]
MASKED_SOFTMAX = [
    node("Div", "scores root", "scaled"),
    node("Where", "mask scaled never", "masked"),
    node("Softmax", "masked", "weights"),
]


def inputs(batch, queries, keys):
    mask = floats(batch, 1, queries, keys) > -0.5
    mask[..., :1] = True
    return {
        "q": floats(batch, queries, HEADS, 10) * 5,
        "k": floats(batch, keys, HEADS, 10),
        "v": floats(batch, keys, HEADS, WIDTH),
        "mask": mask,
    }


def attention(between, example, shapes=None, **weights):
    nodes = [
        node("Transpose", "q", "queries", perm=[0, 2, 1, 3]),
        node("Transpose", "k", "keys", perm=[0, 2, 3, 1]),
        node("Transpose", "v", "values", perm=[0, 2, 1, 3]),
        node("MatMul", "queries keys", "scores"),
        *between,
        node("MatMul", "weights values", "mixed"),
        node("Transpose", "mixed", perm=[0, 2, 1, 3]),
    ]
    return make_model(nodes, example, NUMBERS | weights, shapes)


@pytest.mark.parametrize("core", PLATFORMS)
def test_masked_attention_is_fused_at_any_size(core):
    sets = [inputs(*sizes) for sizes in SIZES]
    model = attention(MASKED_SOFTMAX, sets[0], SHAPES)
    checked = assert_matches(model, *sets, platform=PLATFORMS[core])
    assert variants(checked) == [f"attention_{OPEN_TILES[core]}_masked", *FOR_FEW_QUERIES]


@pytest.mark.parametrize(
    ("sizes", "kernels"),
    [
        ((1, 1, 90), FOR_FEW_QUERIES),
        ((2, 2, 5), ["attention_6x8_4x24_masked"]),
        ((1, 53, 41), ["attention_6x16_4x24_masked"]),
        ((1, 301, 260), ["attention_4x24_4x24_masked"]),
    ],
)
def test_attention_of_fixed_sizes_is_right_at_its_edges(sizes, kernels):
    given = inputs(*sizes)
    model = assert_matches(attention(MASKED_SOFTMAX, given), given)
    assert variants(model) == kernels


def test_large_logits_do_not_overflow():
    given = inputs(1, 9, 30)
    given["q"] = np.round(given["q"] * 1000)
    given["k"] = np.round(given["k"] * 10)
    model = assert_matches(attention(MASKED_SOFTMAX, given), given)
    assert variants(model) == ["attention_6x16_4x24_masked"]


def test_a_query_that_sees_no_key_gets_what_the_model_says():
    given = inputs(1, 9, 30)
    given["mask"][0, 0, 4] = False
    guarded = [
        *MASKED_SOFTMAX[:-1],
        node("Softmax", "masked", "shares"),
        node("IsNaN", "shares", "is_lost"),
        node("Where", "is_lost zero shares", "weights"),
    ]
    for between, expected in ((guarded, 0), (MASKED_SOFTMAX, np.nan)):
        model = assert_matches(attention(between, given), given)
        assert variants(model) == ["attention_6x16_4x24_masked"]
        np.testing.assert_array_equal(model(given)[0][0, 4], expected)


def test_no_keys_give_zeros():
    given = inputs(1, 3, 0)
    model = assert_matches(attention(MASKED_SOFTMAX, given, SHAPES), given)
    assert variants(model) == ["attention_4x24_4x24_masked", *FOR_FEW_QUERIES]


def test_the_batch_may_be_reshaped_and_the_weights_need_not_be_a_softmax():
    given = inputs(2, 8, 13)
    between = [
        node("Reshape", "scores flat", "stacked"),
        node("Add", "stacked bias", "biased"),
        node("Sigmoid", "biased", "gates"),
        node("Reshape", "gates split", "heads"),
        node("ReduceSum", "heads last", "total"),
        node("Div", "heads total", "weights"),
    ]
    shapes = {"flat": ints(6, 8, 13), "split": ints(2, 3, 8, 13), "last": ints(-1)}
    model = attention(between, given, bias=floats(6, 1, 13), **shapes)
    assert variants(assert_matches(model, given)) == ["attention_4x16_4x24"]


@on_each_core
def test_blocks_of_queries_hold_whole_tiles(platform):
    nodes = [node("MatMul", "q k", "s"), node("Softmax", "s", "p"), node("MatMul", "p v")]
    sets = [
        {"q": floats(2, n, 9), "k": floats(2, 9, 36), "v": floats(2, 36, 32)} for n in (131, 49)
    ]
    model = make_model(nodes, sets[0], shapes={"q": [2, "n", 9]})
    assert kinds(assert_matches(model, *sets, platform=platform)) == ["attention"]
