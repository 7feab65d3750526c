"""Computes a node whose inputs are all constants, where its converter could not."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import onnx
from onnx import helper, numpy_helper

from dlr_compile._ir.tensor import LARGEST_FOLDED, MOST_SIZES, Tensor, constant
from dlr_compile._onnx.protos import is_random, partial_graph
from dlr_compile._onnx.reference import ReferenceFailedError, Session
from dlr_compile._operators.call import Item

_IR_VERSION = 10


def is_worth_folding(inputs: Sequence[Item], outputs: Sequence[Item]) -> bool:
    """Whether to fold: not if the outputs are constants already, or would bloat the model."""
    given = sum(int(item.size) for item in inputs if isinstance(item, Tensor))
    computed = [item.size for item in outputs if isinstance(item, Tensor) and item.known is None]
    fixed = sum(size for size in computed if isinstance(size, int))
    return bool(computed) and fixed <= max(LARGEST_FOLDED, 4 * given)


def is_plain(node: onnx.NodeProto) -> bool:
    """Whether its results follow from its inputs and attributes alone."""
    return not is_random(node) and not any(attribute.HasField("g") for attribute in node.attribute)


def can_fold(node: onnx.NodeProto, inputs: Sequence[Item]) -> bool:
    are_constant = all(it is None or (isinstance(it, Tensor) and it.is_constant) for it in inputs)
    return are_constant and is_plain(node)


def fold(
    node: onnx.NodeProto, inputs: Sequence[Item], opsets: Mapping[str, int]
) -> list[Item] | None:
    """Computes a node's outputs with onnxruntime, or returns `None` if that cannot."""
    named = zip(node.input, inputs, strict=True)
    feeds = {
        name: it.known for name, it in named if isinstance(it, Tensor) and it.known is not None
    }
    names = [name for name in node.output if name]
    imports = [helper.make_opsetid(domain, version) for domain, version in opsets.items()]
    # onnxruntime refuses a `Resize` unless it can read the sizes while it infers shapes.
    shapes = [name for name, it in feeds.items() if it.dtype == "int64" and it.size <= MOST_SIZES]
    weights = [numpy_helper.from_array(feeds.pop(name), name) for name in shapes]
    model = helper.make_model(
        partial_graph([node], feeds, names, weights), ir_version=_IR_VERSION, opset_imports=imports
    )
    try:
        results = dict(zip(names, Session(model, Path(), threads=1).run(feeds), strict=True))
    except ReferenceFailedError:
        return None
    if not all(hasattr(result, "dtype") for result in results.values()):
        return None
    return [constant(results[name]) if name else None for name in node.output]
