"""Declares the inputs that stand for a table's columns, and describes them for the runtime."""

from collections.abc import Collection, Mapping, Sequence
from itertools import accumulate, groupby

import onnx
from onnx import TensorProto, helper

from dlr_compile._errors import CompileError
from dlr_compile._onnx.classical.columns import Column, rank_of, width_of
from dlr_compile._onnx.classical.editing import STRING, Graph
from dlr_compile._onnx.classical.strings import Categories
from dlr_compile._onnx.classical.text import Tokens

# The types that the runtime reads a cell as.
_CELL_TYPES = (
    *(STRING, TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.BOOL),
    *(TensorProto.INT8, TensorProto.INT16, TensorProto.INT32, TensorProto.INT64),
    *(TensorProto.UINT8, TensorProto.UINT16, TensorProto.UINT32, TensorProto.UINT64),
)
_ROWS = "rows"


class Table:
    """The columns of the inputs as they were exported, side by side."""

    def __init__(self, graph: Graph) -> None:
        """Raises if an input holds strings, and the inputs make no table."""
        self._graph = graph
        inputs = graph.inputs()
        self.has_strings = any(map(_holds_strings, inputs))
        unfit = [it for it in inputs if not self._is_columns(it)]
        if unfit and self.has_strings:
            raise CompileError(
                "a model with strings takes a table, so expected each input to be [rows] or [rows, "
                f"COLUMNS] of strings or numbers, found {helper.printable_value_info(unfit[0])[1:]}"
                "; export it with the number of columns fixed"
            )
        self.exists = bool(inputs) and not unfit
        self._widths = {it.name: width_of(it) or 0 for it in inputs}
        self._starts = dict(
            zip(self._widths, accumulate([0, *self._widths.values()]), strict=False)
        )

    def _is_columns(self, value: onnx.ValueInfoProto) -> bool:
        # In a model of numbers alone, a vector is one row and not one column.
        has_rank = self.has_strings or rank_of(value) == 2
        return has_rank and bool(width_of(value)) and _type_of(value) in _CELL_TYPES

    def declare_inputs(self, texts: Sequence[Tokens]) -> None:
        """Replaces the inputs of strings by those of their numbers, and drops the unused inputs."""
        used = self._graph.names_in_use()
        declared = []
        for value in self._graph.inputs():
            first = value.type.tensor_type.shape.dim[0]
            rows = first.dim_value if first.dim_value > 0 else _ROWS
            if value.name in used:
                kind = TensorProto.INT64 if _holds_strings(value) else _type_of(value)
                shape = [rows, self._widths[value.name]][: rank_of(value)]
                declared.append(helper.make_tensor_value_info(value.name, kind, shape))
            declared += [
                helper.make_tensor_value_info(it.name, TensorProto.INT64, [rows, None])
                for it in texts
                if it.column.input == value.name
            ]
        del self._graph.proto.input[:]
        self._graph.proto.input.extend(declared)

    def description(
        self,
        texts: Sequence[Tokens],
        categories: Mapping[Column, Categories],
        required: Collection[Column],
    ) -> dict[str, object]:
        """The metadata's `TableColumns`."""
        tokens = {it.name: it for it in texts}

        def described(name: str) -> dict[str, object]:
            if text := tokens.get(name):
                start = self._starts[text.column.input] + text.column.offset
                return {"Column": start, **text.tokeniser}
            columns = [Column(name, offset) for offset in range(self._widths[name])]
            if columns[0] in categories:
                listed = [_described(categories[it], it in required) for it in columns]
                return {"Column": self._starts[name], "Type": "Categories", "Categories": listed}
            return {
                "Column": self._starts[name],
                "Type": "Numbers",
                "Count": len(columns),
                "Required": _true_ranges([it in required for it in columns]),
            }

        count = sum(self._widths.values())
        return {
            "Count": count,
            **({"Names": [*self._widths]} if count == len(self._widths) else {}),
            "AllNumbers": not self.has_strings,
            "Inputs": [described(it.name) for it in self._graph.inputs()],
        }


def _type_of(value: onnx.ValueInfoProto) -> int:
    return int(value.type.tensor_type.elem_type)


def _holds_strings(value: onnx.ValueInfoProto) -> bool:
    return _type_of(value) == STRING


def _described(categories: Categories, is_required: bool) -> dict[str, object]:
    names = categories.names
    if is_required:
        # Its encoder gives NaN for a missing or an unknown cell, which the model cannot take.
        return {"Names": names, "RefusesUnknown": True}
    missing = {} if categories.missing is None else {"Missing": names.index(categories.missing)}
    return {"Names": names, **missing, "RefusesUnknown": categories.refuses_unknown}


def _true_ranges(flags: Sequence[bool]) -> list[tuple[int, int]]:
    """The start and the stop of each run of true flags."""
    runs = ([*run] for flag, run in groupby(range(len(flags)), flags.__getitem__) if flag)
    return [(run[0], run[-1] + 1) for run in runs]
