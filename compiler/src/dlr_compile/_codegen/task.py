"""The function that computes one task of a kernel, and its scratch memory."""

from collections.abc import Sequence

from dlr_compile._codegen.elements import Elements
from dlr_compile._codegen.function import Function
from dlr_compile._codegen.immediates import Immediate, placeholder
from dlr_compile._codegen.pointer import Pointer
from dlr_compile._codegen.scalar import Scalar
from dlr_compile._codegen.target import LINE_BYTES, Target
from dlr_compile._dtypes import item_bytes
from dlr_compile._sizes.functions import ceil_divide
from dlr_compile._sizes.polynomial import Size, product


class Task(Function):
    def __init__(self, target: Target, is_auto_vectorised: bool) -> None:
        super().__init__(target, is_auto_vectorised)
        self.task = Scalar(self, "%task", "int64", is_natural=True)
        # The number of tasks in this call, for a kernel whose `Tasks` can be divided further.
        self.task_count = Scalar(self, "%tasks", "int64", is_natural=True)
        self._scratch_bytes: Size = 0
        # Whether a task does less if its thread has just run the one before it.
        self.gains_from_order = False
        # The value of each placeholder in the code.
        self.immediates: list[Immediate] = []

    def immediate(self, constant: Immediate) -> str:
        self.immediates.append(constant)
        return placeholder(len(self.immediates) - 1)

    def size_immediate(self, number: int) -> str:
        return self.immediate(Immediate("i64", str(number)))

    @property
    def scratch_bytes(self) -> Size:
        """The size of a thread's scratch, whose first line records the last task that it ran."""
        return 0 if self._scratch_bytes == 0 else LINE_BYTES + self._scratch_bytes

    def scratch(self, count: Size, dtype: str = "float32") -> Pointer:
        """Uninitialised memory that belongs to the thread, and lasts from task to task."""
        with self.in_prologue():
            start = Pointer(self, "%scratch", "uint8") + (LINE_BYTES + self._scratch_bytes)
        self._scratch_bytes += ceil_divide(count * item_bytes(dtype), LINE_BYTES) * LINE_BYTES
        return start.cast(dtype)

    def array(self, shape: Sequence[Size], dtype: str) -> Elements:
        """Allocates scratch that is read and written by index."""
        return Elements.at(self.scratch(product(shape), dtype), tuple(shape))

    def previous_task(self) -> Scalar:
        """The task that last used this thread's scratch, or a number below -1. Ask only once."""
        self.gains_from_order = True
        slot = Pointer(self, "%scratch", "int64")
        previous = slot.get()
        slot.set(self.task)
        return previous
