"""Lowers a graph, and writes the files that a runtime loads, but for the metadata."""

from collections.abc import Sequence
from pathlib import Path

from dlr_compile._codegen.core import generating_for
from dlr_compile._errors import CompileError
from dlr_compile._export.graph import graph_of
from dlr_compile._export.library import Kernels
from dlr_compile._export.vm import executable_of
from dlr_compile._formats import layouts
from dlr_compile._ir.graph import Block
from dlr_compile._lowering.blocks import lower
from dlr_compile._lowering.dataflow import Dataflow
from dlr_compile._progress import step
from dlr_compile._recipes.platforms import Platform
from dlr_compile._request import Executor
from dlr_compile._rules.table import RULES


def write_model(
    main: Block, input_names: Sequence[str], platform: Platform, executor: Executor, folder: Path
) -> list[str]:
    """Returns the names of the kernels."""
    if executor == "graph":
        _require_static(main)
    with generating_for(platform.core):
        with step("writing kernels"):
            routine = lower(main, RULES)
            kernels = Kernels(routine)
        with step(f"compiling {len(kernels.names)} kernels for {platform.name}"):
            kernels.write_library(folder / "compiled.so", platform.link)
    if executor == "vm":
        (folder / "code.ro").write_bytes(
            layouts.encode(executable_of(routine, input_names, kernels))
        )
    else:
        graph, params = graph_of(routine, input_names, kernels)
        (folder / "compiled_model.json").write_text(graph, "utf-8")
        (folder / "compiled.params").write_bytes(params)
    return kernels.names


def _require_static(main: Block) -> None:
    reasons = {
        "define": "the size of its result depends on its data",
        "if": "it branches",
        "loop": "it loops",
    }
    nodes = [node for node in Dataflow(main).nodes if node.kind in reasons]
    if lines := dict.fromkeys(f"\n  {node.origin}: {reasons[node.kind]}" for node in nodes):
        raise CompileError(
            "the graph executor runs a fixed list of kernels; use --executor vm for:"
            + "".join(lines)
        )
