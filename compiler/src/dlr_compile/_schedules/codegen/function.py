"""Variables, loops and branches for one LLVM function."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from dlr_compile._schedules.codegen.values import (
    VECTOR,
    Flag,
    Index,
    Integer,
    Listing,
    Pointer,
    Vector,
)

# Kernels unroll and vectorise by hand; more of either only spills registers.
LOOP_HINTS = """
!0 = !{!"llvm.loop.unroll.disable"}
!1 = !{!"llvm.loop.vectorize.enable", i1 false}
"""


class Function(Listing):
    def __init__(self) -> None:
        super().__init__()
        self._variables: list[str] = []
        self._loops: list[str] = []

    def _variable(self, kind: str, dtype: str) -> Pointer:
        name = f"%{self.fresh_name()}"
        self._variables.append(f"{name} = alloca {kind}")
        return Pointer(self, name, dtype)

    def vector_variable(self, initial: Vector) -> Pointer:
        """A stack slot, which LLVM turns into a register."""
        variable = self._variable(VECTOR, "float32")
        variable.store(initial)
        return variable

    def integer_variable(self, initial: Index) -> Pointer:
        variable = self._variable("i64", "int64")
        variable.store_integer(initial)
        return variable

    def _branch(self, condition: Flag) -> str:
        """Continue in the block where `condition` holds; return the other block's label."""
        taken = self.fresh_name()
        skipped = self.fresh_name()
        self.do(f"br i1 {condition}, label %{taken}, label %{skipped}\n{taken}:")
        return skipped

    @contextmanager
    def when(self, condition: Flag) -> Iterator[None]:
        after = self._branch(condition)
        yield
        self.do(f"br label %{after}\n{after}:")

    @contextmanager
    def while_true(self, condition: Callable[[], Flag]) -> Iterator[None]:
        head = self.fresh_name()
        self.do(f"br label %{head}\n{head}:")
        after = self._branch(condition())
        yield
        loop = f"!{len(self._loops) + 2}"
        self._loops.append(f"{loop} = distinct !{{{loop}, !0, !1}}")
        self.do(f"br label %{head}, !llvm.loop {loop}\n{after}:")

    @contextmanager
    def loop(self, start: Index, stop: Index, step: int = 1) -> Iterator[Integer]:
        counter = self.integer_variable(start)
        with self.while_true(lambda: counter.load_integer() < stop):
            index = counter.load_integer()
            yield index
            counter.store_integer(index + step)

    def chunks(self, total: int, size: int) -> Iterator[tuple[Index, int]]:
        """Start and length of each piece: a loop over the whole ones, then the remainder."""
        whole = total - total % size
        if whole:
            with self.loop(0, whole, size) as start:
                yield start, size
        if total > whole:
            yield whole, total - whole

    def definition(self, name: str, parameters: list[str]) -> str:
        header = f"define i32 @{name}({', '.join(parameters)}) {{"
        body = [*self._variables, *self.lines, "ret i32 0", "}"]
        return "\n".join([header, *body, *sorted(self.declarations), LOOP_HINTS, *self._loops])
