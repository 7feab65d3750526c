"""Encodes tables as JSON and decodes labels from it, for the models that have those."""

import json
import math
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from dlr._arrays import Array
from dlr.errors import TypeMismatchError


class _Frame(Protocol):
    """A data frame, such as one of pandas."""

    @property
    def columns(self) -> Any: ...  # noqa: ANN401


Table = str | bytes | Array | _Frame | Sequence[Sequence[object] | Mapping[str, object]]


def to_json(table: Table) -> bytes:
    if isinstance(table, bytes):
        return table
    if isinstance(table, str):
        return table.encode()
    rows = np.asanyarray(table).tolist() if hasattr(table, "__array__") else table
    try:
        text = json.dumps(rows, allow_nan=False)
    except (TypeError, ValueError):
        text = json.dumps(_spelt_for_json(rows, ()))
    names = [*getattr(table, "columns", ())]
    if names and all(isinstance(name, str) for name in names):
        text = f'{{"columns": {json.dumps(names)}, "data": {text}}}'
    return text.encode()


def _spelt_for_json(value: object, place: tuple[object, ...]) -> object:
    """Rewrites a table in JSON's own types.

    NaN and pandas' NA, which mark a missing value, become null, and an infinity becomes text.
    """
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [_spelt_for_json(item, (*place, at)) for at, item in enumerate(value)]
    if isinstance(value, Mapping) and len(place) == 1:
        return {str(key): _spelt_for_json(it, (*place, repr(key))) for key, it in value.items()}
    if type(value).__name__ == "NAType":
        return None
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    if not isinstance(value, str | int | float | None):
        where = "".join(
            f", {unit} {at}" for unit, at in zip(("row", "column"), place, strict=False)
        )
        raise TypeMismatchError(
            f"the table{where}: expected numbers or text, found {type(value).__name__}"
        )
    return value


def with_labels(outputs: list[Any], labelled: Sequence[int]) -> list[Array]:
    """Decodes the outputs at the indexes `labelled`, which the native module gives as JSON."""
    for index in labelled:
        outputs[index] = np.array(json.loads(outputs[index]), dtype=object)
    return outputs
