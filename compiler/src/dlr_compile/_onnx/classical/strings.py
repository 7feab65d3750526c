"""Replaces each tensor of strings by a tensor of their numbers.

Values that strings pass between share one numbering, of the strings that the graph itself names.
Any other string in an input gets -1, which is right because it can only be looked up and not found.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import numpy_helper

from dlr_compile._errors import CompileError
from dlr_compile._onnx.classical.columns import Column, imputed_marker, origins_in
from dlr_compile._onnx.classical.editing import (
    INTEGERS,
    STRING,
    Graph,
    attribute,
    replace_attribute,
    replace_operator,
)
from dlr_compile._onnx.classical.encoders import NULL_CATEGORY, refuses_unknown
from dlr_compile._onnx.protos import names_read
from dlr_compile._onnx.refusals import RefusedError

# For each operator that looks strings up, their attribute and the one that takes their numbers.
_LOOKUPS = {
    "OneHotEncoder": ("cats_strings", "cats_int64s"),
    "LabelEncoder": ("keys_strings", "keys_int64s"),
    "TfIdfVectorizer": ("pool_strings", "pool_int64s"),
}
# For each classifier, the attribute that takes the numbers of its classes.
_CLASSIFIERS = {
    "LinearClassifier": "classlabels_ints",
    "SVMClassifier": "classlabels_ints",
    "TreeEnsembleClassifier": "classlabels_int64s",
}
# The operators that move elements without reading them.
_MOVES = (
    *("ArrayFeatureExtractor", "Concat", "Expand", "Flatten", "Gather", "GatherElements"),
    *("Identity", "Reshape", "Slice", "Split", "Squeeze", "Tile", "Transpose", "Unsqueeze"),
    "Where",
)
# How skl2onnx writes the category of missing cells, which scikit-learn lists last.
_MISSING = ("nan", "None", NULL_CATEGORY)
_READS_STRINGS = (
    "it reads strings, which dlr can only look up as categories, or split and count as "
    "scikit-learn's CountVectorizer does; do that step in the app, and export the rest"
)


@dataclass(frozen=True)
class Categories:
    """The strings that a model knows in one column. Each stands for its position."""

    names: list[str]
    # The one that a missing cell is, if any.
    missing: str | None
    refuses_unknown: bool


@dataclass(frozen=True)
class Numbered:
    categories: dict[Column, Categories]
    # The string that each number stands for, by the position of each output that held strings.
    labels: dict[int, list[str]]


def declare_spelt_integers_as_strings(graph: Graph) -> None:
    """Makes an input of integers one of strings, if the graph does nothing but spell it.

    skl2onnx spells a column so to join it to columns of strings. The runtime finds a category by
    its number too.
    """
    is_only_spelt = dict.fromkeys((it.name for it in graph.proto.output), False)
    for node in graph.nodes():
        spells = node.op_type == "Cast" and attribute(node, "to") == STRING
        for name in names_read(node):
            is_only_spelt[name] = spells and is_only_spelt.get(name, True)
    for value in graph.inputs():
        if is_only_spelt.get(value.name) and value.type.tensor_type.elem_type in INTEGERS:
            value.type.tensor_type.elem_type = STRING


def number_strings(graph: Graph) -> Numbered:
    """Rewrites the nodes and the outputs. The caller must declare the inputs anew, as int64."""
    return _Rewrite(graph).run()


class _Numberings:
    """The numberings of columns and of values by name, as disjoint sets. Join them before use."""

    def __init__(self) -> None:
        self._parents: dict[Hashable, Hashable] = {}
        self._numbers: dict[Hashable, dict[str, int]] = defaultdict(dict)

    def root(self, key: Hashable) -> Hashable:
        path = []
        while key in self._parents:
            path.append(key)
            key = self._parents[key]
        self._parents.update(dict.fromkeys(path, key))
        return key

    def join(self, keys: Iterable[Hashable]) -> None:
        first, *others = dict.fromkeys(map(self.root, keys))
        self._parents.update(dict.fromkeys(others, first))

    def numbers(self, key: Hashable, texts: Iterable[str]) -> list[int]:
        known = self._numbers[self.root(key)]
        return [known.setdefault(text, len(known)) for text in texts]

    def texts(self, key: Hashable) -> list[str]:
        return [*self._numbers[self.root(key)]]


class _Rewrite:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._origins = origins_in(graph, passes_imputers=True)
        self._numberings = _Numberings()
        inputs = [it.name for it in graph.inputs() if it.type.tensor_type.elem_type == STRING]
        self._columns = [column for name in inputs for column in self._origins[name]]
        self._weights = [name for name, it in graph.weights.items() if it.data_type == STRING]
        # The names of the values that hold strings.
        self._strings = {*inputs, *self._weights}
        self._missing: dict[Column, str] = {}
        self._closed: set[Column] = set()

    def run(self) -> Numbered:
        graph = self._graph
        nodes = graph.nodes()
        refused = [graph.refusal(it, _READS_STRINGS) for it in nodes if not self._follow(it)]
        if refused:
            raise RefusedError(refused)
        for name in self._weights:
            self._number_weight(name)
        for node in nodes:
            self._number_attributes(node)
        outputs = enumerate(it.name for it in graph.proto.output)
        labels = {n: self._labels(name) for n, name in outputs if name in self._strings}
        categories = {
            it: Categories(self._numberings.texts(it), self._missing.get(it), it in self._closed)
            for it in self._columns
        }
        return Numbered(categories, labels)

    def _keys(self, *names: str) -> list[Hashable]:
        return [key for name in names for key in self._origins.get(name, [name])]

    def _numbers(self, name: str, texts: Iterable[str]) -> list[int]:
        return self._numberings.numbers(self._keys(name)[0], texts)

    def _follow(self, node: onnx.NodeProto) -> bool:
        """Notes what a node does with strings, and returns whether numbers can stand for them."""
        operands = [name for name in names_read(node) if name in self._strings]
        if attribute(node, "values_strings") or _class_names(node):
            self._strings.add(node.output[0])
        if not operands or node.op_type in ("Shape", "Size"):
            return True
        if node.op_type == "Cast" and attribute(node, "to") == STRING:
            replace_operator(node, "Identity", operands)
        if node.op_type in _MOVES:
            self._strings.update(node.output)
            # Columns that are only selected or put side by side keep their own numberings.
            if node.op_type == "Where" or node.output[0] not in self._origins:
                self._numberings.join(self._keys(*operands, *node.output))
            if isinstance(marker := imputed_marker(self._graph, node), str):
                self._missing |= dict.fromkeys(self._origins.get(node.output[0], ()), marker)
            return True
        # Two unknown strings would pass for equal, so one side must be a constant.
        is_comparison = node.op_type == "Equal" and any(it in self._weights for it in operands)
        if is_comparison or self._looked_up(node):
            self._numberings.join(self._keys(*operands))
            return True
        return False

    def _looked_up(self, node: onnx.NodeProto) -> list[str]:
        """The strings that a node looks its operand up in, if it does."""
        if node.op_type not in _LOOKUPS or node.input[0] not in self._strings:
            return []
        return list(attribute(node, _LOOKUPS[node.op_type][0], []))

    def _number_weight(self, name: str) -> None:
        weight = self._graph.weights[name]
        texts = (it.decode(errors="replace") for it in weight.string_data)
        numbers = np.array(self._numbers(name, texts), "int64").reshape(weight.dims)
        weight.CopyFrom(numpy_helper.from_array(numbers, name))

    def _number_attributes(self, node: onnx.NodeProto) -> None:
        if keys := self._looked_up(node):
            if node.op_type != "TfIdfVectorizer":
                self._note_encoder(node, keys)
            replace_attribute(node, *_LOOKUPS[node.op_type], self._numbers(node.input[0], keys))
        if values := attribute(node, "values_strings"):
            texts = [*values, attribute(node, "default_string", "_Unused")]
            *numbers, default = self._numbers(node.output[0], texts)
            replace_attribute(node, "values_strings", "values_int64s", numbers)
            replace_attribute(node, "default_string", "default_int64", default)
        if classes := _class_names(node):
            self._number_classes(node, self._numbers(node.output[0], classes))

    def _note_encoder(self, node: onnx.NodeProto, categories: Sequence[str]) -> None:
        """Records what an encoder makes of the missing and the unknown cells of its columns."""
        if twice := [name for name, count in Counter(categories).items() if count > 1]:
            reason = (
                f"it has two categories that are both written {twice[0]!r}; rename one, or fill "
                "in the missing cells before training"
            )
            raise RefusedError([self._graph.refusal(node, reason)])
        if node.op_type == "OneHotEncoder":
            is_closed = not attribute(node, "zeros", 1)
        else:
            is_closed = refuses_unknown(self._graph, node)
        columns = self._origins.get(node.input[0], ())
        if is_closed:
            self._closed.update(columns)
        for column in columns if categories[-1] in _MISSING else ():
            earlier = self._missing.setdefault(column, categories[-1])
            if {earlier, categories[-1]} == {"nan", NULL_CATEGORY}:
                reason = (
                    f"the export does not say whether the category 'nan' of {column.input!r} is "
                    "text or a missing cell; fill in the missing cells before training"
                )
                raise RefusedError([self._graph.refusal(node, reason)])

    def _number_classes(self, node: onnx.NodeProto, numbers: list[int]) -> None:
        """Gives a classifier positions as its classes, since some binary ones heed no others."""
        positions = [*range(len(numbers))]
        replace_attribute(node, "classlabels_strings", _CLASSIFIERS[node.op_type], positions)
        if numbers != positions:
            graph = self._graph
            label = node.output[0]
            table = graph.add_constant(f"{label}_numbers", np.array(numbers, "int64"))
            graph.add_node("Gather", [table, graph.make_room_after(label)], label)

    def _labels(self, output: str) -> list[str]:
        """Makes an output int32, as labels must be, and returns the string of each number."""
        roots = {*map(self._numberings.root, self._keys(output))}
        for column in self._columns:
            if self._numberings.root(column) in roots:
                raise CompileError(
                    f"output {output!r} hands on the text of input {column.input!r}, and dlr gives "
                    "only labels that the model lists; encode that column, or drop it"
                )
        numbers = self._graph.make_room_after(output)
        for node in self._graph.proto.node:
            if output in node.input:
                node.input[:] = [numbers if it == output else it for it in node.input]
        self._graph.add_node("Cast", [numbers], output, to=onnx.TensorProto.INT32)
        return self._numberings.texts(output)


def _class_names(node: onnx.NodeProto) -> list[str]:
    return list(attribute(node, "classlabels_strings", [])) if node.op_type in _CLASSIFIERS else []
