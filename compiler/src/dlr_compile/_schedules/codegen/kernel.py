"""A kernel under construction: one function that computes one task of the output."""

from math import prod

import numpy as np
from numpy.typing import NDArray

from dlr_compile._schedules.codegen.function import Function
from dlr_compile._schedules.codegen.operators import NAME_PLACEHOLDER, Program, call_program
from dlr_compile._schedules.codegen.values import Integer, Pointer
from dlr_compile._schedules.cpu import LINE_FLOATS, ceil_div
from dlr_compile._schedules.view import Shape, View
from dlr_compile._tvm import relay

# Below this many vector operations, waking another thread costs more than it saves.
PARALLEL_WORK = 8_000

# The first word of a thread's scratch holds the last task that it ran; no task follows -2.
RESET_SCRATCH = f"""
define i32 @{NAME_PLACEHOLDER}_reset(ptr %scratch) {{
store i32 -2, ptr %scratch
ret i32 0
}}
"""


class Kernel(Function):
    def __init__(self) -> None:
        super().__init__()
        self.task = Integer(self, "%task")
        self.output = Pointer(self, "%output")
        self._arguments: list[relay.Expr] = []
        self._scratch_floats = 0

    def read(self, view: View) -> Pointer:
        """The address of a view's first element."""
        if view.base not in self._arguments:
            self._arguments.append(view.base)
        name = f"%input{self._arguments.index(view.base)}"
        return Pointer(self, name, view.dtype) + view.offset

    def table(self, array: NDArray[np.generic]) -> Pointer:
        return self.read(View.of_array(array))

    def scratch(self, floats: int) -> Pointer:
        """Uninitialised memory that belongs to the thread."""
        start = Pointer(self, "%scratch") + (LINE_FLOATS + self._scratch_floats)
        self._scratch_floats += ceil_div(floats, LINE_FLOATS) * LINE_FLOATS
        return start

    def previous_task(self) -> Integer:
        """The task that last used this thread's scratch, or a number below -1. Ask only once."""
        slot = Pointer(self, "%scratch", "int32")
        previous = slot.load_integer()
        slot.store_integer(self.task)
        return previous

    def finish(
        self, operator: str, shape: Shape, tasks: int, work: int = 0, dtype: str = "float32"
    ) -> View:
        """The call that runs `tasks` tasks. `work` counts vector operations, if not one a float."""
        pointers = [f"%input{i}" for i in range(len(self._arguments))] + ["%output", "%scratch"]
        parameters = ["i64 %task", *(f"ptr noalias {name}" for name in pointers)]
        program = Program(
            source=RESET_SCRATCH + self.definition(NAME_PLACEHOLDER, parameters),
            shape=shape,
            dtype=dtype,
            tasks=tasks,
            parallel=tasks > 1 and (work or prod(shape)) >= PARALLEL_WORK,
            scratch_floats=self._scratch_floats and LINE_FLOATS + self._scratch_floats,
        )
        return View.whole(call_program(operator, program, self._arguments), shape, dtype)
