"""Turns the outputs of classifiers that are maps or sequences into tensors."""

import numpy as np

from dlr_compile._onnx.classical.editing import Graph, attribute, replace_operator


def replace_maps(graph: Graph) -> None:
    """Makes each `ZipMap` its tensor of scores, and adds an output with the class of each column.

    That is named as skl2onnx names it with its option `output_class_labels`.
    """
    maps = {it.name: graph.producer(it.name, "ZipMap") for it in graph.proto.output}
    for output, node in maps.items():
        # Two outputs may be one map, which the first has replaced.
        if node is None or node.op_type != "ZipMap":
            continue
        texts = attribute(node, "classlabels_strings")
        numbers = attribute(node, "classlabels_int64s", [])
        classes = np.array(texts, object) if texts else np.array(numbers, "int64")
        is_only = sum(it is not None for it in maps.values()) == 1
        name = graph.new_name("class_labels" if is_only else f"{output}_class_labels")
        graph.add_node("Identity", [graph.add_constant(f"{name}_listed", classes)], name)
        graph.proto.output.add(name=name)
        replace_operator(node, "Identity", node.input)


def split_sequences(graph: Graph) -> None:
    """Makes an output of each tensor in a list, as a classifier of several targets gives one."""
    names = []
    for output in graph.proto.output:
        if (node := graph.producer(output.name, "SequenceConstruct")) is None:
            names.append(output.name)
            continue
        for number, item in enumerate(node.input):
            name = graph.new_name(f"{output.name}_{number}")
            names.append(graph.add_node("Identity", [item], name))
    del graph.proto.output[:]
    for name in names:
        graph.proto.output.add(name=name)
