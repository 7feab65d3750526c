"""How the kernels of a model divide their work among threads. This module needs onnx."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from dlr_compile._codegen.entry import is_parallel
from dlr_compile._export.emitter_keys import keyed
from dlr_compile._ir.symbols import dimensions_in
from dlr_compile._lowering.blocks import lower
from dlr_compile._onnx.convert import convert
from dlr_compile._onnx.source import load_onnx
from dlr_compile._passes.table import run_passes
from dlr_compile._plan.kernel import Kernel
from dlr_compile._plan.steps import Call
from dlr_compile._recipes.providers import find_recipe
from dlr_compile._rules.table import RULES
from dlr_compile._sizes.conditions import simplified
from dlr_compile._sizes.polynomial import Atom, Size


@dataclass(frozen=True)
class Division:
    """One call of a kernel. It runs `rounds` times, with `work` vector operations in each."""

    kind: str
    work: int
    rounds: int
    # Whether the work is enough to hand it to other threads.
    is_shared: bool
    # As in the compiler's `Tasks`.
    count: int
    step: int
    most: int

    def tasks(self, threads: int) -> int:
        """The number of equal pieces that so many threads take."""
        if not self.is_shared:
            return 1
        return max(self.count, min(self.most, threads // self.step * self.step))


def divisions(path: Path, shapes: Sequence[Sequence[int]], recipe: str) -> list[Division]:
    """Plans a model without loops, and gives each call's division for inputs of these shapes."""
    source = load_onnx(path)
    main = run_passes(convert(source.model, source.data_folder).main).last
    target = find_recipe(recipe).platform.target
    known: dict[Atom, Size] = dict(dimensions_in(main.parameters, shapes).items())
    found = []
    for call in lower(main, RULES, target, {})[0].all_steps():
        if isinstance(call, Call):
            anchors = keyed(call).anchors
            tasks = call.emit(Kernel(target, call.inputs, anchors, call.outputs, True))
            sizes = [tasks.work, tasks.round_count, is_parallel(tasks)]
            sizes += [tasks.count, tasks.step, tasks.largest_count]
            work, rounds, is_shared, *counts = (int(simplified(it, known)) for it in sizes)
            found.append(Division(call.name, work, rounds, bool(is_shared), *counts))
    return found
