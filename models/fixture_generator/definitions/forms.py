"""The other ways in which TVM packages a model."""

from dataclasses import replace

import numpy as np

from models.fixture_generator.custom_op import custom_op
from models.fixture_generator.definitions.tensors import dense_softmax
from models.fixture_generator.fixture import EXACT, Fixture, Form, floats, module_of
from models.stock_tvm.api import relay, te, tir

_C_TARGET_LENGTH = 512  # large enough for a workspace


def late_bound() -> Fixture:
    purpose = "`dense_softmax` with its weights in `compiled.params`; `g1.ro` holds them inline"
    return _repackaged(dense_softmax(), "late_bound", purpose, Form.VM_LATE_BOUND)


def single_vm() -> Fixture:
    purpose = "`dense_softmax` as one library"
    return _repackaged(dense_softmax(), "single_vm", purpose, Form.VM_SINGLE_LIBRARY)


def graph() -> Fixture:
    bias = relay.var("bias", shape=(4,))
    x = relay.var("x", shape=(2, 2, 8))
    logits = relay.nn.dense(relay.reshape(x, (2, 16)), relay.const(floats(1, 4, 16))) + bias
    return Fixture(
        "graph",
        "Graph executor: a `__nop` reshape of `x`, a dense layer and softmax. "
        "The weight `bias` precedes `x` in `arg_nodes`",
        module_of([bias, x], logits, relay.nn.softmax(logits)),
        ["logits", "probabilities"],
        {f"random_{seed}": [floats(seed + 2, 2, 2, 8)] for seed in (1, 2)},
        form=Form.GRAPH,
        weights={"bias": floats(2, 4)},
    )


def graph_linked() -> Fixture:
    purpose = (
        "`graph` with an empty params file and its weights in the library. TVM 0.19 still calls "
        "`_lookup_linked_param` but no longer emits it, so the generator writes that function"
    )
    return _repackaged(graph(), "graph_linked", purpose, Form.GRAPH_LINKED)


def single_graph() -> Fixture:
    purpose = "`graph` as one library"
    return _repackaged(graph(), "single_graph", purpose, Form.GRAPH_SINGLE_LIBRARY)


def _repackaged(fixture: Fixture, name: str, purpose: str, form: Form) -> Fixture:
    return replace(fixture, name=name, purpose=purpose, form=form, every_layout=False)


def c_target() -> Fixture:
    x = relay.var("x", shape=(_C_TARGET_LENGTH,))
    doubled = custom_op(
        "fixture.double_and_reverse",
        [x],
        x.type_annotation,
        lambda tensor: te.extern(tensor.shape, [tensor], _double_and_reverse, dtype="float32"),
    )
    return Fixture(
        "c_target",
        "C kernels, which import their callbacks: `2x` reversed through a workspace, and its "
        "argsort. A negative value fails with `x must not be negative`",
        module_of([x], doubled, relay.argsort(doubled)),
        ["reversed", "order"],
        {"positive": [np.abs(floats(1, _C_TARGET_LENGTH))]},
        form=Form.VM_C_TARGET,
        tolerances=EXACT,
    )


def _double_and_reverse(inputs: list[tir.Buffer], outputs: list[tir.Buffer]) -> tir.Stmt:
    builder = tir.ir_builder.create()
    x = builder.buffer_ptr(inputs[0])
    y = builder.buffer_ptr(outputs[0])
    scratch = builder.allocate("float32", _C_TARGET_LENGTH, name="scratch", scope="global")
    with builder.for_range(0, _C_TARGET_LENGTH) as i:
        # The C back end drops assertions, so this one is spelt out.
        with builder.if_scope(x[i] < 0.0):
            builder.emit(tir.call_extern("int32", "TVMAPISetLastError", "x must not be negative"))
            builder.emit(tir.call_intrin("int32", "tir.tvm_throw_last_error"))
        scratch[i] = x[i] * 2.0
    with builder.for_range(0, _C_TARGET_LENGTH) as i:
        y[i] = scratch[_C_TARGET_LENGTH - 1 - i]
    return builder.get()


DEFINITIONS = [late_bound, single_vm, graph, graph_linked, single_graph, c_target]
