"""Proves that a change to the compiler leaves its output as it was.

`record` writes a digest of each LLVM module and of the program, for many models on every back end.
`compare` makes them again and lists those that differ. LLVM itself is not run, so this is quick.
"""

import argparse
import hashlib
import itertools
import json
import logging
import re
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import cache
from pathlib import Path

import onnx

from compiler.tests.conformance.suite import cases, with_open_dimensions
from compiler.tests.properties.draw import GENERATORS
from compiler.tests.properties.trial import drawn
from dlr_compile._export.model import generate
from dlr_compile._export.vm import executable_of
from dlr_compile._formats import layouts
from dlr_compile._ir.verifier import verify
from dlr_compile._onnx.convert import convert
from dlr_compile._passes import fp16, int8
from dlr_compile._passes.table import run_passes
from dlr_compile._recipes.providers import all_recipes
from dlr_compile._recipes.recipe import Precision
from dlr_compile._sizes import polynomial

# The random models of each kind that `properties` can draw.
SEEDS = 4
# Operators' own tests are tiny, so they mostly get plain loops, which are alike on all back ends.
CONFORMANCE_RECIPE = "x86_64_v3_fp32"


@cache
def sources(folders):
    """For each model's name, a function that gives the model and the folder of its weights."""
    found = {}
    # An expanded test spells out its operator in others, which have tests of their own.
    for name, case in ((name, it) for name, it in cases().items() if "_expanded" not in name):
        found[f"conformance/{name}"] = lambda case=case: (case.model, Path())
        found[f"conformance/{name}/open"] = lambda case=case: (with_open_dimensions(case), Path())
    for name in GENERATORS:
        for seed in range(SEEDS):
            found[f"properties/{name}/{seed}"] = lambda at=(name, seed): (
                drawn(*at).model(),
                Path(),
            )
    for folder in folders:
        for path in sorted(folder.rglob("*.onnx")):
            name = f"{folder.name}/{path.relative_to(folder).with_suffix('')}"
            found[name] = lambda path=path: (onnx.load(path, load_external_data=False), path.parent)
    return found


def stages_in(main, precision):
    """With every layer narrowed. The ranges are made up, as they change only constants."""
    if precision == Precision.FP32:
        return run_passes(main)
    if precision in (Precision.FP16, Precision.HALF):
        narrowing = fp16.halving(main, precision == Precision.HALF)
    else:
        narrowing = int8.quantisation(main, dict.fromkeys(int8.calibrated_values(main), (-1, 3)))
    return narrowing.applied_to(narrowing.layers) if narrowing.layers else None


def digest(*pieces):
    total = hashlib.sha256()
    for piece in pieces:
        total.update(piece)
    return total.hexdigest()[:16]


def digests_for(network, recipe):
    stages = stages_in(network.main, recipe.precision)
    if stages is None:
        return None
    for graph in stages.graphs.values():
        verify(graph)
    written = generate(stages.last, recipe.platform.target)
    kernels = written.kernels
    program = executable_of(written.entries, network.input_names, kernels)
    # A kernel's name may change freely.
    program = replace(program, kernels=[str(number) for number in range(len(kernels.names))])
    modules = [digest(module.encode()) for module in kernels._numbers]
    return [digest(*layouts.pieces(program)), *modules]


def digests_of(job):
    """By recipe: the program's digest, which covers the weights, and then each kernel's."""
    folders, name, pattern = job
    logging.disable()
    # The order of a size's terms depends on its symbols' serials, so start as a new process does.
    polynomial._SERIALS = itertools.count()
    recipes = [it for it in all_recipes() if re.search(pattern, f"{name} {it.name}")]
    if name.startswith("conformance/"):
        recipes = [it for it in recipes if it.name == CONFORMANCE_RECIPE]
    found = {}
    network = None
    for recipe in recipes:
        try:
            network = network or convert(*sources(folders)[name]())
            found[f"{name} {recipe.name}"] = digests_for(network, recipe)
        except Exception as error:  # A refusal must stay the same too.
            found[f"{name} {recipe.name}"] = [type(error).__name__]
    return found


def main():
    parser = argparse.ArgumentParser(prog="python3 -m models digests", description=__doc__)
    parser.add_argument("action", choices=["record", "compare"])
    parser.add_argument("file", type=Path, help="where the digests are kept")
    parser.add_argument("folders", nargs="*", type=Path, help="more .onnx files, at any depth")
    parser.add_argument("--only", default="", help="a regular expression for 'MODEL RECIPE'")
    parser.add_argument("--jobs", type=int, help="how many processes work [default: every CPU]")
    arguments = parser.parse_args()
    folders = tuple(arguments.folders)
    jobs = [(folders, name, arguments.only) for name in sources(folders)]
    with ProcessPoolExecutor(arguments.jobs) as pool:
        found = {k: v for each in pool.map(digests_of, jobs, chunksize=8) for k, v in each.items()}
    if arguments.action == "record":
        arguments.file.write_text(json.dumps(found, indent=0))
        print(f"recorded {len(found)} compilations")
        return 0
    recorded = json.loads(arguments.file.read_text())
    changed = [key for key in found if found[key] != recorded.get(key, ["not recorded"])]
    for key in changed:
        print(f"{key}: was {recorded.get(key)}, is {found[key]}"[:200])
    print(f"{len(changed)} of {len(found)} compilations differ")
    return 1 if changed or not found else 0


if __name__ == "__main__":
    sys.exit(main())
