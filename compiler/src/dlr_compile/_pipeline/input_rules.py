"""The `InputRules` of the metadata: what the model requires of its inputs' sizes.

The model's first kernel checks the same, so a rule that cannot be written is only left out.
"""

from collections.abc import Iterator, Mapping

from dlr_compile._onnx.convert import LONGEST_AXIS, Network
from dlr_compile._sizes.functions import Applied, arguments_of, evaluate, is_provably_natural
from dlr_compile._sizes.polynomial import Size, Symbol, of_atom, symbols_in
from dlr_compile._sizes.rule_text import rule_text

# Half of the runtime's limit, which leaves room for a user's own.
_MOST_RULES = 512
_LONGEST_REASON = 200


def input_rules(network: Network) -> list[dict[str, str]]:
    origins = network.requirements()
    ranges = [pair for it in network.dimensions.values() for pair in _range_of(it, origins)]
    others = [pair for pair in origins.items() if not _follows_from_ranges(pair[0])]
    rules: dict[str, str] = {}
    for condition, origin in [*ranges, *others]:
        if len(rules) < _MOST_RULES and (text := rule_text(condition)):
            rules.setdefault(text, origin)
    return [
        {"rule": text, "reason": f"{origin[:_LONGEST_REASON] or 'the model'} needs it"}
        for text, origin in rules.items()
    ]


def _range_of(symbol: Symbol, origins: Mapping[Size, str]) -> Iterator[tuple[Size, str]]:
    """`height >= 29` says more than the sizes of the windows that lead to it."""

    def refusing(size: int) -> str:
        own = (it for it in origins if symbols_in(it) == [symbol])
        return next((origins[it] for it in own if not evaluate(it, {symbol: size})), "")

    if symbol.low > 0:
        yield _is_natural(of_atom(symbol) - symbol.low), refusing(symbol.low - 1)
    if symbol.high < LONGEST_AXIS:
        yield _is_natural(symbol.high - of_atom(symbol)), refusing(symbol.high + 1)


def _is_natural(margin: Size) -> Size:
    """`at_least` would take the range for granted, and give 1."""
    return of_atom(Applied("is_natural", (margin,)))


def _follows_from_ranges(condition: Size) -> bool:
    return any(map(is_provably_natural, arguments_of("is_natural", condition)))
