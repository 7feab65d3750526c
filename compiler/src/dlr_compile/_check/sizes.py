"""Sizes for a model's open dimensions that meet its requirements."""

from collections.abc import Iterator, Mapping, Sequence

from dlr_compile._onnx.convert import Network
from dlr_compile._sizes.functions import evaluate
from dlr_compile._sizes.polynomial import Size, Symbol, symbols_in

# For each case, what to aim at for a batch, and for any other dimension. The sizes of the first
# two fill no whole number of vectors, and the last finds what only goes wrong at the least size.
# The smaller aims are for a model with a limit that only a run shows, such as a table of positions.
_AIMS = ((2, (37, 13, 5, 3)), (3, (70, 22, 7, 2)), (1, (1,)))
_MOST_OPEN_ELEMENTS = 2**15
_FARTHEST_SEARCH = 1100
_MOST_TRIES = 30_000


def size_choices(network: Network) -> Iterator[Iterator[dict[Symbol, int]]]:
    """For each case, ever smaller choices. None comes twice, so fixed sizes give a single one."""
    decidable = list(network.requirements())
    seen: list[dict[Symbol, int]] = []

    def choices(batch: int, others: Sequence[int]) -> Iterator[dict[Symbol, int]]:
        for other in others:
            aims = _aims(network, batch, other)
            choice = _Search(aims, decidable, are_distinct=other > 1).result()
            if choice is not None and choice not in seen:
                seen.append(choice)
                yield choice

    return (choices(batch, others) for batch, others in _AIMS)


def _aims(network: Network, batch: int, other: int) -> dict[Symbol, int]:
    aims = dict.fromkeys(network.dimensions.values(), other)
    for value in network.main.parameters:
        is_batched = value.rank > 1
        rest = symbols_in(*value.shape[is_batched:])
        for symbol in rest:
            longest = max(2, round(_MOST_OPEN_ELEMENTS ** (1 / len(rest))))
            aims[symbol] = min(aims[symbol], longest)
        for symbol in symbols_in(*value.shape[:is_batched]):
            aims[symbol] = batch
    return aims


class _Search:
    """Depth first. At a dead end it goes straight back to a dimension that had a part in it."""

    def __init__(
        self, aims: Mapping[Symbol, int], conditions: Sequence[Size], are_distinct: bool
    ) -> None:
        self._aims = aims
        self._symbols = list(aims)
        self._are_distinct = are_distinct
        self._chosen: dict[Symbol, int] = {}
        self._tries = 0
        self._decided_by: dict[Symbol, list[Size]] = {symbol: [] for symbol in aims}
        for condition in conditions:
            self._decided_by[max(symbols_in(condition), key=self._symbols.index)].append(condition)

    def result(self) -> dict[Symbol, int] | None:
        return self._chosen if self._choose(0) is None else None

    def _choose(self, depth: int) -> set[Symbol] | None:
        """`None` on success, and otherwise the dimensions that stand in the way."""
        if depth == len(self._symbols):
            return None
        symbol = self._symbols[depth]
        culprits: set[Symbol] = set()
        for size in self._candidates(symbol, {self._chosen[it] for it in self._symbols[:depth]}):
            self._tries += 1
            if self._tries > _MOST_TRIES:
                return set()
            self._chosen[symbol] = size
            unmet = (it for it in self._decided_by[symbol] if not evaluate(it, self._chosen))
            first = next(unmet, None)
            found = self._choose(depth + 1) if first is None else set(symbols_in(first))
            if found is None or symbol not in found:
                return found
            culprits |= found
        return culprits - {symbol}

    def _candidates(self, symbol: Symbol, taken: set[int]) -> Iterator[int]:
        lowest = max(symbol.low, 1)
        aim = self._aims[symbol]
        start = min(max(aim, lowest + (aim > 1) * aim % 7), symbol.high)
        near = range(start, min(2 * start + 64, symbol.high) + 1)
        far = range(near.stop, min(start + _FARTHEST_SEARCH, symbol.high) + 1)
        last_resorts = sorted(taken | {1}, reverse=True) if self._are_distinct else []
        for sizes in (near, range(start - 1, lowest - 1, -1)):
            yield from (size for size in sizes if size not in last_resorts)
        yield from (size for size in last_resorts if lowest <= size <= symbol.high and size > 1)
        yield from far
        if last_resorts and lowest == 1:
            yield 1
