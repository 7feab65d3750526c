"""Generators for attention, and the operators that onnxruntime's optimiser writes."""

import numpy as np

from compiler.tests.properties.draw import generator

_HIDDEN = 8


def _mask(d, shape, dtype):
    """The first key is always visible."""
    values = d.values(shape, "bool")
    values[..., :1] = True
    return d.tensor(shape, values=values.astype(dtype))


def _counts(d, batch, low, high):
    return d.tensor([batch], values=d.data.integers(low, max(low, high) + 1, batch, "int32"))


@generator
def fused_rows(d):
    shape = [d.size(), d.size(), _HIDDEN]
    x = d.tensor(shape)
    row = [d.weight(_HIDDEN) for _ in range(3)]
    match d.pick("Gelu", "QuickGelu", "BiasGelu", "FastGelu", "Skip", "SkipSimplified", "Root"):
        case "Gelu" | "QuickGelu" as name:
            d.node(f"com.microsoft.{name}", x)
        case "BiasGelu" | "FastGelu" as name:
            d.node(f"com.microsoft.{name}", x, row[0])
        case "Root":
            d.node("SimplifiedLayerNormalization", x, row[0], axis=-1, epsilon=1e-3)
        case name:
            given = row[: d.pick(1, 2, 2 + (name == "Skip"))]
            skip = d.tensor(d.pick(shape, shape[1:], [1, *shape[1:]]))
            d.node(f"com.microsoft.{name}LayerNormalization", x, skip, *given, epsilon=1e-3)


@generator
def fused_products(d):
    batch, rows, depth, columns = d.shape(4, 4)
    flips = (d.flag(), d.flag())
    left = [rows, depth][:: 1 - 2 * flips[0]]
    right = [depth, columns][:: 1 - 2 * flips[1]]
    options = {"transA": flips[0], "transB": flips[1], "alpha": d.maybe(0.5)}
    if d.flag():
        inputs = (d.tensor([batch, *left]), d.tensor([batch, *right]))
        d.node("com.microsoft.FusedMatMul", *inputs, **options)
    else:
        activation = d.pick("Relu", "Tanh", "Sigmoid", "LeakyRelu", "HardSigmoid")
        options["activation_alpha"] = 0.25 if activation in ("LeakyRelu", "HardSigmoid") else None
        options["activation_beta"] = 0.25 if activation == "HardSigmoid" else None
        inputs = (d.tensor(left), d.tensor(right), d.tensor([columns]))
        d.node("com.microsoft.FusedGemm", *inputs, activation=activation, **options)


@generator
def embeddings(d):
    shape = d.shape(2, 2)

    def ids(count):
        return d.tensor(shape, values=d.data.integers(0, count + d.is_odd(), shape, "int32"))

    has_segments = d.flag()
    d.node(
        "com.microsoft.EmbedLayerNormalization",
        ids(9),
        ids(2) if has_segments else None,
        d.weight(9, _HIDDEN),
        d.weight(5, _HIDDEN),
        d.weight(2, _HIDDEN) if has_segments else None,
        d.weight(_HIDDEN),
        d.weight(_HIDDEN),
        _mask(d, shape, "int32"),
        ids(5) if d.flag() else None,
        outputs=d.pick(2, 3),
        epsilon=1e-3,
    )


@generator
def packed_attention(d):
    batch, length = d.shape(2, 2)
    before = d.size() if d.flag() else None
    total = length if before is None else d.sum(before, length)
    mask = d.pick(
        lambda: None,
        lambda: _counts(d, batch, 1, total),
        lambda: _mask(d, [batch, total], "int32"),
        lambda: _mask(d, [batch, length, total], "int32"),
    )()
    d.node(
        "com.microsoft.Attention",
        d.tensor([batch, length, _HIDDEN]),
        d.weight(_HIDDEN, 3 * _HIDDEN),
        d.weight(3 * _HIDDEN),
        mask,
        None if before is None else d.tensor([2, batch, 2, before, _HIDDEN // 2]),
        outputs=1 + (before is not None),
        num_heads=2,
        unidirectional=d.flag(),
        scale=d.maybe(0.3),
    )


@generator
def multi_head_attention(d):
    batch, length = d.shape(2, 2)
    is_causal = d.flag()
    fresh = length if is_causal else d.size()
    before = d.size() if d.flag() else None
    total = fresh if before is None else d.sum(before, fresh)
    is_by_head = before is None and d.flag()
    given = [batch, 2, fresh, _HIDDEN // 2] if is_by_head else [batch, fresh, _HIDDEN]
    d.node(
        "com.microsoft.MultiHeadAttention",
        d.tensor([batch, length, _HIDDEN]),
        d.tensor(given),
        d.tensor(given),
        d.maybe(d.weight(3 * _HIDDEN)),
        _mask(d, [batch, total], "int32") if d.flag() else None,
        d.tensor([d.pick(1, batch), d.pick(1, 2), length, total]) if d.flag() else None,
        *(d.tensor([batch, 2, before, _HIDDEN // 2]) for _ in range(2 * (before is not None))),
        outputs=1 if before is None else 3,
        num_heads=2,
        unidirectional=is_causal,
        scale=d.maybe(0.3),
    )


@generator
def grouped_attention(d):
    length = d.size()
    before = d.size(least=0)
    # With a past, onnxruntime takes several tokens only for one sequence.
    batch = d.sum(d.number(1, 3) if length == 1 or before == 0 else 1)
    groups = d.pick(1, 2)
    total = before + length
    widths = [16 * heads for heads in (4, groups, groups)]
    parts = [d.tensor([batch, length, it]) for it in d.pick(widths, [sum(widths)])]
    rotates = d.flag()
    d.node(
        "com.microsoft.GroupQueryAttention",
        *[*parts, None, None][:3],
        *(d.tensor([batch, groups, before, 16]) for _ in range(2)),
        _counts(d, batch, total - 1 if length > 1 else 0, total - 1),
        d.tensor([], values=np.array(total, "int32")),
        *(d.weight(16, 8) for _ in range(2 * rotates)),
        outputs=3,
        num_heads=4,
        kv_num_heads=groups,
        do_rotary=rotates,
        rotary_interleaved=d.flag(),
        local_window_size=d.maybe(2),
        softcap=d.maybe(2.0),
    )


@generator
def rotations(d):
    d.since(23)
    batch, length = d.shape(2, 2)
    x = d.tensor(d.pick([batch, length, 2 * _HIDDEN], [batch, 2, length, _HIDDEN]))
    turned = d.pick(_HIDDEN, 4)
    tables = [d.weight(9, turned // 2) for _ in range(2)]
    options = {"interleaved": d.flag(), "num_heads": 2, "rotary_embedding_dim": turned % _HIDDEN}
    is_standard = d.flag()
    shape = [batch, length] if is_standard or d.flag() else [1]
    positions = d.data.integers(0, (9 if len(shape) == 2 else 3) + d.is_odd(), shape)
    given = d.tensor(shape, values=positions)
    if is_standard:
        d.node("RotaryEmbedding", x, *tables, given, **options)
    else:
        d.node("com.microsoft.RotaryEmbedding", x, given, *tables, **options)


@generator
def standard_attention(d):
    d.since(23)
    batch, length, fresh = d.shape(3, 3)
    before = d.size() if d.flag() else None
    total = fresh if before is None else d.sum(before, fresh)
    groups = d.pick(1, 2, 4)
    is_flat = d.flag()

    def heads(count, length, width):
        shape = [batch, length, count * width] if is_flat else [batch, count, length, width]
        return d.tensor(shape)

    mask = d.pick([length, total], [batch, 1, length, total], [1, 4, length, total])
    d.node(
        "Attention",
        heads(4, length, 4),
        heads(groups, fresh, 4),
        heads(groups, fresh, 3),
        d.pick(lambda: None, lambda: d.tensor(mask), lambda: d.tensor(mask, "bool"))(),
        *(d.tensor([batch, groups, before, width]) for width in (4, 3) * (before is not None)),
        outputs=1 if before is None else 3,
        is_causal=d.flag(),
        scale=d.maybe(0.3),
        softcap=d.maybe(2.0),
        **({"q_num_heads": 4, "kv_num_heads": groups} if is_flat else {}),
    )
