"""A script written for Amazon's package: script_for_dlr.py SSD PHOTO.npy FOREST.

It prints all it sees.
"""

import sys

import numpy as np

import dlr
from dlr.dlr_model import DLRError


def show(value):
    if isinstance(value, np.ndarray):
        return f"{value.dtype}{value.shape} writable={value.flags.writeable} {value.tolist()}"
    return f"[{', '.join(map(show, value))}]" if isinstance(value, list) else repr(value)


def attempt(function, *arguments):
    try:
        outcome = show(function(*arguments))
    except (DLRError, KeyError, ValueError) as error:
        outcome = next(
            it for it in (DLRError, KeyError, ValueError) if isinstance(error, it)
        ).__name__
    except Exception:
        outcome = "Exception"
    print(function.__name__, outcome)


def load(path):
    model = dlr.DLRModel(path, "cpu", 0)
    for question in (model.get_input_names, model.get_output_names, model.has_metadata):
        attempt(question)
    for index in (0, -1, 9):
        for question in (model.get_input_name, model.get_output_name, model.get_output_dtype):
            attempt(question, index)
    attempt(model.get_output_dtypes)
    return model


attempt(dlr.DLRModel, "missing")
attempt(dlr.DLRModel, "add", "tpu")
attempt(dlr.DLRModel, "add", "gpu")

add = load("add")
attempt(add.get_input_dtypes)
attempt(add.get_input, "a")
grid = np.arange(6).reshape(2, 3)
first = add.run({"a": grid.astype(np.float64), "b": grid.astype(np.uint8)})
attempt(add.run, {"b": [[1, 1, 1], [2, 2, 2.5]]})
attempt(add.run, np.arange(6, dtype=">f4").reshape(3, 2).T)
attempt(add.run, {})
attempt(add.get_input, "a")
attempt(add.get_input, "b", [6])
attempt(add.run, {"c": grid})
attempt(add.run, [grid, grid])
print(show(first))

empty = load("empty")
for rows in ([[1, -2], [3, 4]], [[-1, -1]]):
    attempt(empty.run, np.array(rows))

for name in ("graph", "bare_graph"):
    graph = load(name)
    attempt(graph.run, np.linspace(-1, 1, 32))
    attempt(graph.get_input, "x")
    attempt(graph.run, np.zeros(31))
    attempt(graph.get_input, "bias", [2, 2])
    attempt(graph.run, {"x": np.zeros((4, 8)), "bias": [1, 2, 3, 4]})
    attempt(graph.get_input, "bias")

table = load("table_only")
attempt(table.get_input_dtypes)
attempt(table.run, np.array([["2.5", "yes"], ["x", "no"]]))
attempt(table.run, {"input": np.array([[1, "yes"]], dtype=object)})
attempt(table.run, np.array([[1, 2, 3]]))

# No value is zero, since libdlr 1.6 takes that for a missing one.
forest = dlr.DLRModel(sys.argv[3])
for question in (forest.get_input_names, forest.get_input_dtypes, forest.get_output_dtypes):
    attempt(question)
attempt(forest.run, np.array([[1, 2, 3, 4], [np.nan, -1, -2, np.nan]]))
attempt(forest.run, {"data": np.array([[-1], [1], [2]])})
attempt(forest.run, {"features": np.ones((1, 4), np.float32)})
attempt(forest.run, np.ones((1, 5)))
attempt(forest.run, np.ones(4))

ssd = load(sys.argv[1])
photo = np.load(sys.argv[2])
attempt(ssd.run, photo.astype(np.float32))
attempt(ssd.run, {"image_tensor": photo})
