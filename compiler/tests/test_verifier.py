"""The verifier finds each kind of malformed graph."""

import numpy as np
import pytest

from dlr_compile._ir.graph import Block, Node, Operation, Value
from dlr_compile._ir.operations.arithmetic import Elementwise, Matmul
from dlr_compile._ir.operations.control import If
from dlr_compile._ir.operations.indexing import Gather
from dlr_compile._ir.operations.layout import Reshape, Transpose
from dlr_compile._ir.verifier import MalformedGraphError, verify
from dlr_compile._loops import table  # noqa: F401 (it registers the loops)
from dlr_compile._loops.definition import DEFINERS

X = Value("float32", (2, 3))
INDICES = Value("int64", (4,))


def problem(operation, inputs, dtype="float32", shape=(2, 3)):
    result = Value(dtype, shape)
    with pytest.raises(MalformedGraphError) as caught:
        verify(Block([X, INDICES], [Node(operation, inputs, [result], "node 'n'")], [result]))
    return str(caught.value)


def test_operands_must_exist_and_fit_the_signature():
    assert "no earlier node" in problem(Reshape(), [Value("float32", (6,))])
    assert "expected 2 operands" in problem(Matmul(), [X])
    assert "expected indices to be int8 or" in problem(Gather(0), [X, X])
    assert "expected result 0 to be float32" in problem(Gather(0), [X, INDICES], "int64", (4, 3))
    assert "no such function" in problem(Elementwise("plus"), [X, X])


def test_results_must_have_the_operations_shape():
    assert "shape [3, 2], found [2, 3]" in problem(Transpose((1, 0)), [X])
    assert "as many elements" in problem(Reshape(), [X], shape=(7,))


def test_inner_blocks_are_verified_too():
    flag = Value("bool", (), np.array(True))
    good = Block(results=[X])
    assert "expected a block that gives" in problem(If(good, Block(results=[INDICES])), [flag])
    assert "no node gives" in problem(If(good, Block(results=[Value("float32", (2, 3))])), [flag])


def test_every_operation_has_a_plain_loop_unless_the_lowering_knows_it():
    def leaves(kind):
        own = [kind] if not kind.__subclasses__() else []
        return own + [it for sub in kind.__subclasses__() for it in leaves(sub)]

    known = "Relabel Transpose Slice Broadcast Concatenate HalfFactors MinMax"
    known += " Require RequireRange DefineSizes MeasureSizes If Loop"
    assert {it.__name__ for it in leaves(Operation) if it not in DEFINERS} == set(known.split())
