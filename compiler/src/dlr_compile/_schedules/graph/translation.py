"""Relay calls as terms of a formula."""

import numpy as np

from dlr_compile._schedules.formula import FUNCTIONS, Term, apply
from dlr_compile._schedules.graph.dataflow import (
    integers,
    operator_name,
    scalar_value,
    static_shape,
)
from dlr_compile._tvm import relay

RESHAPES = ("reshape", "squeeze", "expand_dims", "nn.batch_flatten")
_COMPOSITES = ("clip", "nn.relu", "nn.leaky_relu")


def is_elementwise(node: relay.Expr) -> bool:
    name = operator_name(node)
    if name == "power":
        known = scalar_value(node.args[1]) in (2.0, 3.0)
    else:
        known = name in FUNCTIONS or name in _COMPOSITES
    if not known or not static_shape(node):
        return False
    return all(static_shape(a) or scalar_value(a) is not None for a in node.args)


def is_row_reduction(node: relay.Expr) -> bool:
    """Whether `node` reduces the last axis, to a result that broadcasts against its input."""
    name = operator_name(node)
    if name not in ("nn.softmax", "mean", "sum", "max", "variance"):
        return False
    shape = static_shape(node.args[0])
    if not shape or not static_shape(node):
        return False
    last = (-1, len(shape) - 1)
    if name == "nn.softmax":
        return node.attrs.axis in last
    if node.attrs.exclude or not node.attrs.keepdims or node.attrs.axis is None:
        return False
    if name == "variance" and node.attrs.unbiased:
        return False
    axes = integers(node.attrs.axis)
    return len(axes) == 1 and axes[0] in last


def translate(call: relay.Call, arguments: list[Term]) -> Term:
    """The term for a call that is elementwise or a row reduction."""
    name = operator_name(call)
    x = arguments[0]
    match name:
        case "clip":
            low, high = (_saturated(limit) for limit in (call.attrs.a_min, call.attrs.a_max))
            return apply("maximum", apply("minimum", x, high), low)
        case "nn.relu":
            return apply("maximum", x, 0.0)
        case "nn.leaky_relu":
            return apply("scale_negative", x, call.attrs.alpha)
        case "power":
            square = apply("multiply", x, x)
            return square if scalar_value(call.args[1]) == 2.0 else apply("multiply", square, x)
        case "nn.softmax":
            powers = apply("exp", apply("subtract", x, apply("row_max", x)))
            return apply("divide", powers, apply("row_sum", powers))
        case "sum" | "max":
            return apply(f"row_{name}", x)
        case "mean":
            return _mean(call, x)
        case "variance":
            deviation = apply("subtract", *arguments)
            return _mean(call, apply("multiply", deviation, deviation))
        case _:
            return apply(name, *arguments)


def _mean(call: relay.Call, x: Term) -> Term:
    return apply("divide", apply("row_sum", x), static_shape(call.args[0])[-1])


def _saturated(limit: float) -> float:
    """Relay keeps a clip's limits as doubles, which may lie beyond every float."""
    largest = float(np.finfo(np.float32).max)
    return max(-largest, min(largest, limit))
