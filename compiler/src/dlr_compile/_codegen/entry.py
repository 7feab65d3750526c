"""Wraps the function that computes one task in TVM's calling convention.

The entry checks its arguments and starts the threads. Each thread takes a run of tasks, and has
scratch memory of its own. A kernel with rounds does all that once for each.

A runtime may ask for several runs a thread, to even out their speeds. Where tasks build on what the
last one left in scratch, a thread therefore goes on to the next run, unless another has claimed it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from dlr_compile._codegen.function import Function
from dlr_compile._codegen.pointer import Pointer
from dlr_compile._codegen.scalar import Scalar
from dlr_compile._codegen.target import Target
from dlr_compile._codegen.task import Task
from dlr_compile._dtypes import dlpack_type
from dlr_compile._sizes.functions import at_least
from dlr_compile._sizes.polynomial import Size, Source, symbols_in

NAME_PLACEHOLDER = "KERNEL_NAME"

# The fewest vector operations for which waking another thread saves more than it costs.
PARALLEL_WORK = 8_000
# The number of runs that our runtime asks for, for each thread. TVM's asks for one.
RUNS_A_THREAD = 4
# The last task that new scratch memory records. It is -2, so that no task is its successor.
NO_TASK = -2

# The runs that can be claimed have a bit each, in so many words of 32 bits after the parameters.
_CLAIM_WORDS = 8

_GROUP = "{ptr, i32}"
_CPU = "i32 1, i32 0"


@dataclass(frozen=True)
class Parameter:
    name: str
    dtype: str
    elements: Size
    # If it is set, the task gets the tensor's shape instead of its elements.
    rank: int | None = None
    # Whether the entry reads it to work out sizes, and so checks it before the others.
    gives_sizes: bool = False


@dataclass(frozen=True)
class Tasks:
    """How often a kernel's task is run. Threads share the tasks if there is enough work."""

    count: Size
    # The number of vector operations in all the tasks of one round together.
    work: Size
    # If it is set, all tasks run so many times, and see what the earlier rounds wrote.
    rounds: Size | None = None
    # If threads would have no task, the count grows by multiples of `step`, up to `most`.
    step: Size = 1
    most: Size | None = None

    @property
    def largest_count(self) -> Size:
        return self.count if self.most is None else self.most

    @property
    def round_count(self) -> Size:
        return 1 if self.rounds is None else self.rounds

    def count_for(self, threads: Scalar) -> Scalar:
        count = threads.like(self.count).as_natural()
        if self.most is None:
            return count
        step = threads.like(self.step).maximum(1).as_natural()
        return (threads // step * step).minimum(self.most).maximum(count).as_natural()


# Gives the operand for a number in a size, in one of the functions around a task.
SizeImmediate = Callable[[Function, int], str]


class _Wrapper(Function):
    """A function around a task. It computes sizes too, from the same vectors of symbols."""

    def __init__(self, target: Target, sources: list[Source], operand_for: SizeImmediate) -> None:
        super().__init__(target)
        self.sources = sources
        self._operand_for = operand_for

    def size_immediate(self, number: int) -> str:
        return self._operand_for(self, number)


def wrap(
    task: Task,
    inputs: Sequence[Parameter],
    outputs: Sequence[Parameter],
    tasks: Tasks,
    size_immediate: SizeImmediate,
) -> tuple[str, list[Source]]:
    """A module, and the vectors of symbols that its entry takes between inputs and outputs."""
    counts = [parameter.elements for parameter in (*inputs, *outputs)]
    counts += [tasks.count, tasks.work, tasks.round_count, tasks.step, tasks.largest_count]
    symbols = symbols_in(*counts, task.scratch_bytes)
    sources = list(dict.fromkeys([*task.sources, *(symbol.source for symbol in symbols)]))
    vectors = [
        Parameter(f"%sizes{i}", "int64", source.count, gives_sizes=True)
        for i, source in enumerate(sources)
    ]
    parameters = [*inputs, *vectors, *outputs]
    pointers = ", ".join(f"ptr noalias {p.name}" for p in parameters)
    pointers += ", i64 %tasks"
    if tasks.rounds is not None:
        pointers += ", i64 %round"
    share, entry = (_Wrapper(task.target, sources, size_immediate) for _ in range(2))
    _write_share(share, task, parameters, tasks)
    _write_entry(entry, parameters, tasks, task.gains_from_order)
    name = f"@{NAME_PLACEHOLDER}"
    module = [
        task.definition(f"internal i32 {name}.task(i64 %task, {pointers}, ptr noalias %scratch)"),
        share.definition(f"internal i32 {name}.share(i32 %id, ptr %group, ptr %closure) noinline"),
        entry.definition(f"i32 {name}(ptr %values, ptr %codes, i32 %count, ptr, ptr, ptr)"),
        *sorted(task.declarations | share.declarations | entry.declarations),
    ]
    return "\n".join(module), sources


def _callback(code: Function, name: str, result: str, arguments: str) -> str:
    """Calls the runtime through a slot that it fills. A library has only the slots that it uses."""
    code.declarations.add(f"@__{name} = weak global ptr null")
    return code.let(f"call {result} {code.let(f'load ptr, ptr @__{name}')}({arguments})")


def _slot(code: Function, index: int) -> str:
    return code.let(f"getelementptr ptr, ptr %closure, i64 {index}")


def _round(code: Function, parameters: Sequence[Parameter]) -> Pointer:
    """The address of the round's number in the closure, after the parameters."""
    return Pointer(code, _slot(code, len(parameters)), "int32")


def _claims(code: Function, parameters: Sequence[Parameter]) -> Pointer:
    """The address of the bits that say which runs have been claimed, after the round's number."""
    return Pointer(code, _slot(code, len(parameters) + 1), "int32")


def _claim(code: Function, parameters: Sequence[Parameter], run: Scalar, is_own: bool) -> Scalar:
    """Whether this thread is the first to ask for a run. One without a bit stays its owner's."""

    def is_first() -> Scalar:
        word = _claims(code, parameters) + run // 32
        bit = code.scalar(1, "int32") << (run % 32).cast("int32")
        before = Scalar(code, code.let(f"atomicrmw or ptr {word}, i32 {bit} monotonic"), "int32")
        return (before & bit).equals(0)

    return code.only_if(run < 32 * _CLAIM_WORDS, is_first, is_own)


def _write_share(code: Function, body: Task, parameters: Sequence[Parameter], tasks: Tasks) -> None:
    with code.in_prologue():
        for index, parameter in enumerate(parameters):
            code.do(f"{parameter.name} = load ptr, ptr {_slot(code, index)}")
    field = code.let(f"getelementptr {_GROUP}, ptr %group, i32 0, i32 1")
    runs = Pointer(code, field, "int32").get().cast("int64").as_natural()
    own = Scalar(code, "%id", "int32").cast("int64").as_natural()
    count = tasks.count_for(runs // RUNS_A_THREAD)
    first = own * count // runs
    stop = (own + 1) * count // runs
    status = code.variable(0, "int32")
    has_work = first < stop
    if body.gains_from_order:
        has_work = code.only_if(has_work, lambda: _claim(code, parameters, own, True), False)
    with code.when(has_work):
        scratch = _allocate(code, body.scratch_bytes) if body.scratch_bytes != 0 else "null"
        pointers = ", ".join(f"ptr {parameter.name}" for parameter in parameters)
        pointers += f", i64 {count}"
        task = code.variable(first)
        run, end = code.variable(own), code.variable(stop)

        def ends_a_run() -> Scalar:
            return task.get().equals(end.get()) & (end.get() < count)

        def claims_next() -> Scalar:
            return _claim(code, parameters, (run.get() + 1).as_natural(), False)

        with code.while_true(lambda: (task.get() < end.get()) & status.get().equals(0)):
            number = task.get()
            if tasks.rounds is not None:
                number_of_round = _round(code, parameters).get().cast("int64").as_natural()
                # Every other round goes backward, and so starts with the data that is still cached.
                number = (number_of_round % 2).equals(0).choose(number, first + stop - 1 - number)
                pointers += f", i64 {number_of_round}"
            call = f"call i32 @{NAME_PLACEHOLDER}.task(i64 {number}, {pointers}, ptr {scratch})"
            status.set(Scalar(code, code.let(call), "int32"))
            task.set(task.get() + 1)
            if body.gains_from_order:
                with code.while_true(lambda: code.only_if(ends_a_run(), claims_next, False)):
                    run.set(run.get() + 1)
                    end.set(((run.get() + 1) * count).as_natural() // runs)
        if body.scratch_bytes != 0:
            _callback(code, "TVMBackendFreeWorkspace", "i32", f"{_CPU}, ptr {scratch}")
    _return(code, status.get().name)


def _allocate(code: Function, size: Size) -> str:
    arguments = f"{_CPU}, i64 {code.scalar(size)}, i32 2, i32 32"
    scratch = _callback(code, "TVMBackendAllocWorkspace", "ptr", arguments)
    with code.when(Scalar(code, code.let(f"icmp eq ptr {scratch}, null"), "bool")):
        _return(code, "-1")  # the runtime knows why
    Pointer(code, scratch, "int64").set(NO_TASK)
    return scratch


def _return(code: Function, status: str) -> None:
    code.do(f"ret i32 {status}\n{code.fresh_name()}:")


def _write_entry(
    code: Function, parameters: Sequence[Parameter], tasks: Tasks, has_claims: bool
) -> None:
    assert not (has_claims and tasks.rounds is not None), "every other round goes backward"
    with code.in_prologue():
        slots = len(parameters) + 1 + (_CLAIM_WORDS if has_claims else 0)
        code.do(f"%closure = alloca ptr, i32 {slots}\n%group = alloca {_GROUP}")
        count = Scalar(code, "%count", "int32")
        problem = f"expected {len(parameters)} arguments, found "
        code.fail_unless(count.equals(len(parameters)), [problem, count], mark="")
        for index, parameter in enumerate(parameters):
            if parameter.gives_sizes:
                code.do(f"{parameter.name} = load ptr, ptr {_take(code, index, parameter)}")
    for index, parameter in enumerate(parameters):
        if not parameter.gives_sizes:
            _take(code, index, parameter)
    for word in range(_CLAIM_WORDS if has_claims else 0):
        (_claims(code, parameters) + word).set(0)
    if tasks.rounds is None:
        _return(code, _launch(code, tasks).name)
        return
    with code.loop(0, tasks.rounds) as number_of_round:
        _round(code, parameters).set(number_of_round.cast("int32"))
        status = _launch(code, tasks)
        with code.when(~status.equals(0)):
            _return(code, status.name)
    _return(code, "0")


def is_parallel(tasks: Tasks) -> Size:
    """1 if threads share the tasks, and otherwise 0."""
    return at_least(tasks.largest_count, 2) * at_least(tasks.work, PARALLEL_WORK)


def _launch(code: Function, tasks: Tasks) -> Scalar:
    """Runs every task, and gives the status."""
    share = f"@{NAME_PLACEHOLDER}.share"
    status = code.variable(0, "int32")
    wakes_threads = is_parallel(tasks)
    if wakes_threads != 0:
        with code.when(code.scalar(wakes_threads, "bool")):
            arguments = f"ptr {share}, ptr %closure, i32 0"
            launched = _callback(code, "TVMBackendParallelLaunch", "i32", arguments)
            status.set(Scalar(code, launched, "int32"))
    with code.when(~code.scalar(wakes_threads, "bool")):
        code.do(f"store {_GROUP} {{ptr null, i32 1}}, ptr %group")
        called = code.let(f"call i32 {share}(i32 0, ptr %group, ptr %closure)")
        status.set(Scalar(code, called, "int32"))
    return status.get()


def _take(code: Function, index: int, parameter: Parameter) -> str:
    """Checks one argument, and gives its slot in the closure."""
    type_code, bits = dlpack_type(parameter.dtype)
    expected = parameter.elements if parameter.rank is None else -1 - parameter.rank
    slot = _slot(code, index)
    numbers = [index, type_code | bits << 8 | 1 << 16, code.scalar(expected)]
    arguments = [("ptr", "%values"), ("ptr", "%codes"), *(("i64", n) for n in numbers)]
    fits = Scalar(code, code.call("i1", "dlr.argument", *arguments, ("ptr", slot)), "bool")
    with code.when(~fits):
        _return(code, "-1")
    return slot
