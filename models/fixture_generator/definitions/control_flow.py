"""Loops, calls, closures and algebraic data types."""

import numpy as np

from models.fixture_generator.fixture import EXACT, Fixture, floats, int32, module_of, parse_module
from models.stock_tvm.api import relay

_LIST = """
type Numbers { Link(Tensor[(), int32], Numbers), End }

def @count_down(%n: Tensor[(), int32]) -> Numbers {
    if (%n <= 0) { End } else { Link(%n, @count_down(%n - 1)) }
}
"""


def while_loop() -> Fixture:
    steps = relay.var("steps", shape=(), dtype="int32")
    x = relay.var("x", shape=(16,))
    state = [relay.var("done", shape=(), dtype="int32"), relay.var("value", shape=(16,))]
    loop = relay.loops.while_loop(
        lambda done, _value: done < steps,
        state,
        lambda done, value: [done + relay.const(1), value + relay.const(1.0)],
    )
    return Fixture(
        "while_loop",
        "Adds 1.0 to `x`, `steps` times",
        module_of([steps, x], relay.TupleGetItem(loop(relay.const(0), x), 1)),
        ["y"],
        {f"steps_{n}": [int32(n), np.arange(16, dtype="float32")] for n in (0, 3, 1000)},
        tolerances=EXACT,
        every_layout=True,
    )


def closure() -> Fixture:
    vector = "Tensor[(4), float32]"
    source = f"""
    def @twice(%f: fn({vector}) -> {vector}, %x: {vector}) -> {vector} {{ %f(%f(%x)) }}

    def @main(%x: {vector}, %scale: {vector}, %shift: {vector}) {{
        @twice(fn(%value: {vector}) {{ %value * %scale - %shift }}, %x)
    }}
    """
    return Fixture(
        "closure",
        "Applies the closure `v * scale - shift` to `x` twice",
        parse_module(source),
        ["y"],
        {"random": [floats(seed, 4) for seed in (1, 2, 3)]},
    )


def recursion() -> Fixture:
    source = """
    def @sum_to(%n: Tensor[(), int64]) -> Tensor[(), int64] {
        if (%n <= 0i64) { 0i64 } else { @sum_to(%n - 1i64) + %n }
    }

    def @main(%depth: Tensor[(), int32]) { @sum_to(cast(%depth, dtype="int64")) }
    """
    return Fixture(
        "recursion",
        "`1 + ... + depth`, by calls that are not tail calls",
        parse_module(source),
        ["sum"],
        {f"depth_{n}": [int32(n)] for n in (0, 5, 1000)},
        tolerances=EXACT,
    )


def linked_list() -> Fixture:
    source = """
    def @fold(%numbers: Numbers, %total: Tensor[(), int64]) -> Tensor[(), int64] {
        match (%numbers) {
            Link(%head, %tail) => @fold(%tail, %total + cast(%head, dtype="int64")),
            End => %total,
        }
    }

    def @main(%length: Tensor[(), int32]) { @fold(@count_down(%length), 0i64) }
    """
    return Fixture(
        "list",
        "Builds the linked list `length, ..., 1` and sums it",
        parse_module(_LIST + source),
        ["sum"],
        {f"length_{n}": [int32(n)] for n in (0, 4, 500)},
        tolerances=EXACT,
    )


def no_match() -> Fixture:
    source = """
    def @main(%length: Tensor[(), int32]) {
        match? (@count_down(%length)) { Link(%head, _) => %head * 2 }
    }
    """
    return Fixture(
        "no_match",
        "Twice the head of `length, ..., 1`. Reaches Fatal if `length` is 0 or less",
        parse_module(_LIST + source),
        ["doubled_head"],
        {f"length_{n}": [int32(n)] for n in (1, 3)},
        tolerances=EXACT,
    )


DEFINITIONS = [while_loop, closure, recursion, linked_list, no_match]
