"""Three decision trees, compiled by Treelite, whose results are easy to work out by hand."""

from pathlib import Path

import numpy as np

from compiler.toolkit.cases import Array, write_case
from compiler.toolkit.metadata import TensorSpec, write_manifest, write_metadata
from compiler.toolkit.prerequisites import find_c_compiler
from models.builders import forest_wheels

_FEATURES = 4
# Each tree has one split: feature, threshold, leaf if less or missing, leaf otherwise.
_TREES = [(0, 0.5, -1.0, 1.0), (1, -0.25, 0.5, 2.0), (3, 0.125, 8.0, 0.25)]


def build(folder: Path, result: str, dtype: str) -> None:
    """A row's `result` is the `sum` of the trees, or a `class`: the tree with the top leaf.

    `dtype` is that of the thresholds and leaves. Only Treelite 1.0 and later have `float64`.
    """
    with forest_wheels.importable("treelite 0.93" if dtype == "float32" else "treelite 1.3"):
        _compile_forest(folder / "compiled.so", result, dtype)
    rows = np.random.default_rng(1).uniform(-1, 1, (8, _FEATURES)).astype("float32")
    rows[2, 0] = rows[5, 3] = np.nan
    write_case(folder, "rows_8", [rows], [_predictions(rows, result)])
    write_metadata(
        folder,
        [TensorSpec("data", "float32", (None, _FEATURES))],
        [TensorSpec("output_0", "float32", (None, 1))],
    )
    write_manifest(folder)


def _compile_forest(library: Path, result: str, dtype: str) -> None:
    import treelite

    options = {"num_output_group": len(_TREES), "pred_transform": "max_index"}
    thresholds = {} if dtype == "float32" else {"threshold_type": dtype}
    types = {} if dtype == "float32" else {"leaf_output_type": dtype, **thresholds}
    leaves = {} if dtype == "float32" else {"leaf_value_type": dtype}
    forest = treelite.ModelBuilder(_FEATURES, **types, **(options if result == "class" else {}))
    for feature, threshold, if_less, otherwise in _TREES:
        tree = treelite.ModelBuilder.Tree(**types)
        children = {"default_left": True, "left_child_key": 1, "right_child_key": 2}
        tree[0].set_numerical_test_node(feature, "<", threshold, **children, **thresholds)
        tree[1].set_leaf_node(if_less, **leaves)
        tree[2].set_leaf_node(otherwise, **leaves)
        tree[0].set_root()
        forest.append(tree)
    forest.commit().export_lib(toolchain=find_c_compiler("cc"), libpath=str(library))


def _predictions(rows: Array, result: str) -> Array:
    leaves = [
        np.where(rows[:, [feature]] >= threshold, otherwise, if_less)
        for feature, threshold, if_less, otherwise in _TREES
    ]
    return np.asarray(np.argmax(leaves, 0) if result == "class" else np.sum(leaves, 0), "float32")
