"""Relay operators that carry generated LLVM IR through TVM's compiler.

Each lowers to a parallel loop around one inlined call, so the library holds ordinary kernels.
The operators have names of their own; none of TVM's is changed.
"""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache

from dlr_compile._schedules.cpu import FLOAT_BYTES
from dlr_compile._tvm import relay, te, tir, tvm

NAME_PLACEHOLDER = "KERNEL_NAME"

# These only name the kernels in a profile.
OPERATOR_NAMES = (
    "conv2d",
    "conv2d_chain",
    "copy",
    "depthwise",
    "elementwise",
    "matmul",
    "max_pool",
    "nms_count",
    "nms_indices",
    "nms_select",
    "pad",
    "reduce_rows",
    "resize",
    "winograd_input",
    "winograd_matmul",
    "winograd_output",
)


@dataclass(frozen=True)
class Program:
    """`source` defines the task, and a `_reset` function that prepares a thread's scratch."""

    source: str
    shape: tuple[int, ...]
    dtype: str
    tasks: int
    parallel: bool
    scratch_floats: int


# Calls name their program by digest, so TVM compiles equal layers once.
_programs: dict[str, Program] = {}


def call_program(operator: str, program: Program, arguments: list[relay.Expr]) -> relay.Expr:
    digest = hashlib.sha256(repr(program).encode()).hexdigest()[:20]
    symbol = f"{operator}_{digest}"
    _programs[symbol] = program
    attributes = tvm.ir.make_node("DictAttrs", symbol=symbol)
    # A tuple, because an operator has a fixed number of arguments and a kernel has not.
    return relay.Call(_operator(operator), [relay.Tuple(arguments)], attributes)


@contextmanager
def lowering_installed() -> Iterator[None]:
    strategy = tvm.target.get_native_generic_func("dlr_kernel_strategy")
    strategy.set_default(_strategy, allow_override=True)
    operators = [_operator(name) for name in OPERATOR_NAMES]
    for operator in operators:
        operator.set_attr("FTVMStrategy", strategy)
    try:
        yield
    finally:
        for operator in operators:
            operator.reset_attr("FTVMStrategy")


@cache
def _operator(name: str) -> tvm.ir.Op:
    if name not in OPERATOR_NAMES:
        raise ValueError(f"{name} is missing from OPERATOR_NAMES")
    relay.op.op.register(f"dlr.{name}")
    operator = relay.op.get(f"dlr.{name}")
    operator.set_num_inputs(1)
    operator.add_argument("inputs", "Tuple", "The tensors that the kernel reads.")
    operator.set_attrs_type_key("DictAttrs")
    operator.add_type_rel(f"dlr.{name}", _result_type)
    operator.set_attr("TOpPattern", relay.op.OpPattern.OPAQUE)
    operator.set_attr("TOpIsStateful", False)
    return operator


def _result_type(_inputs: list[relay.Type], attributes: tvm.ir.DictAttrs) -> relay.Type:
    program = _programs[attributes["symbol"]]
    return relay.TensorType(program.shape, program.dtype)


def _strategy(*_call: object) -> relay.op.OpStrategy:
    strategy = relay.op.OpStrategy()
    strategy.add_implementation(_compute, _schedule, name="dlr.kernel")
    return strategy


def _schedule(_attributes: object, outputs: list[te.Tensor], _target: object) -> te.Schedule:
    return te.create_schedule([output.op for output in outputs])


def _compute(
    attributes: tvm.ir.DictAttrs, inputs: list[te.Tensor], _type: relay.Type
) -> list[te.Tensor]:
    symbol = str(attributes["symbol"])
    program = _programs[symbol]

    def body(sources: list[tir.Buffer], results: list[tir.Buffer]) -> tir.Stmt:
        return _task_loop(symbol, program, [buffer.data for buffer in (*sources, *results)])

    return [te.extern([program.shape], list(inputs), body, dtype=program.dtype, name="output")]


def _task_loop(symbol: str, program: Program, pointers: list[tir.Var]) -> tir.Stmt:
    task = tir.Var("task", "int32")
    scratch = tir.Var("scratch", "handle")
    call = tir.call_extern("int32", symbol, task.astype("int64"), *pointers, scratch)
    kind = tir.ForKind.PARALLEL if program.parallel else tir.ForKind.SERIAL
    body = tir.For(task, 0, program.tasks, kind, tir.Evaluate(call))
    if not program.scratch_floats:
        body = tir.LetStmt(scratch, tir.reinterpret("handle", tir.const(0, "uint64")), body)
    else:
        mark = tir.Evaluate(tir.call_extern("int32", f"{symbol}_reset", scratch))
        body = tir.SeqStmt([mark, body])
        body = _with_workspace(scratch, program.scratch_floats * FLOAT_BYTES, body)
        if program.parallel:
            # Threads start here, so each allocates once and keeps its scratch between tasks.
            body = tir.AttrStmt(task, "pragma_parallel_launch_point", 1, body)
    source = program.source.replace(NAME_PLACEHOLDER, symbol)
    return tir.AttrStmt(task, "pragma_import_llvm", tir.StringImm(source), body)


def _with_workspace(pointer: tir.Var, size: int, body: tir.Stmt) -> tir.Stmt:
    """Calls the runtime itself: TVM would hoist an `Allocate` to where the threads share it."""
    cpu = (tvm.cpu().device_type, 0)
    float_type = (tvm.DataTypeCode.FLOAT, 32)
    allocate = tir.call_intrin(
        "handle", "tir.TVMBackendAllocWorkspace", *cpu, tir.const(size, "uint64"), *float_type
    )
    free = tir.call_intrin("int32", "tir.TVMBackendFreeWorkspace", *cpu, pointer)
    fail = tir.Evaluate(tir.call_intrin("int32", "tir.tvm_throw_last_error"))
    steps = [
        tir.IfThenElse(tir.isnullptr(pointer), fail, None),
        body,
        tir.IfThenElse(free != 0, fail, None),
    ]
    return tir.LetStmt(pointer, allocate, tir.SeqStmt(steps))
