"""`--dump` shows each stage, and why a node got a plain loop."""

import re
import subprocess

import onnx
import pytest

import dlr_compile
from compiler.tests.harness import floats, make_model, node
from compiler.tests.small_network import small_network
from compiler.toolkit.dlr_command import dlr_command
from dlr_compile._errors import CompileError
from dlr_compile._ir.operations.arithmetic import Matmul
from dlr_compile._recipes.platforms import X86_64
from dlr_compile._rules.table import RULES


def slow_model():
    nodes = [node("MatMul", "x w", "wide"), node("Det", "wide")]
    nodes[0].name = "fc\n1"
    return make_model(
        nodes, {"x": floats(3, 9, dtype="float64")}, {"w": floats(9, 3, dtype="float64")}
    )


def test_each_stage_is_written(compile_model, tmp_path):
    dump = tmp_path / "dump"
    compile_model(small_network("batch"), recipe="x86_64_v3_fp32", dump=dump)
    stages = ["converted", "precision", "layout", "integers", "pruned", "choices", "plan"]
    assert sorted(it.name for it in dump.glob("*.txt")) == [
        f"{n}_{it}.txt" for n, it in enumerate(stages)
    ]
    graph = (dump / "4_pruned.txt").read_text()
    assert "input %image: float32[batch, 4, 8, 8]" in graph
    assert "%active: float32[batch, 16, 3, 3] = maximum(%convolved, float32(0.0))" in graph
    choices = (dump / "5_choices.txt").read_text()
    assert re.search(
        r"_(\d+)x(\d+)_\d+\n  tile      \1 rows by \2 columns\n  packing   panels", choices
    )
    kernels = [it.stem for it in dump.glob("kernels/*.ll")]
    plan = (dump / "6_plan.txt").read_text()
    assert len(kernels) > 3
    for name in kernels:
        assert f"{name}(" in plan
        assert f"@{name}(" in (dump / f"kernels/{name}.ll").read_text()
        assert f"\n{name}:" in (dump / f"kernels/{name}.s").read_text()


def test_the_dump_and_the_profile_say_why_a_node_got_a_plain_loop(compile_model, tmp_path):
    folder = compile_model(slow_model(), dump=tmp_path / "dump")
    choices = (tmp_path / "dump/5_choices.txt").read_text()
    assert "plain_loop: matmul\n  from      node 'fc\\n1' (MatMul)\n" in choices
    assert "declined  dense_product: it computes in float64, and the kernel in float32" in choices
    command = [*dlr_command(X86_64), "profile", folder]
    table = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    assert "(MatMul)  [plain loop: it computes in float64, and the kernel in float32]" in table
    assert "(Det)  [plain loop: no rule covers determinant]" in table


def test_a_dump_replaces_only_an_earlier_dump(compile_model, tmp_path):
    dump = tmp_path / "dump"
    dump.mkdir()
    (dump / "6_plan.txt").write_text("mine")
    with pytest.raises(CompileError, match="would replace"):
        compile_model(slow_model(), dump=dump)
    (dump / "6_plan.txt").rename(dump / "notes.txt")
    compile_model(slow_model(), dump=dump)
    (dump / "2_notes.txt").write_text("mine too")
    compile_model(make_model(node("Relu", "x"), {"x": floats(3)}), dump=dump, force=True)
    assert not list(dump.glob("kernels/*determinant*"))
    assert [(dump / it).read_text() for it in ("notes.txt", "2_notes.txt")] == ["mine", "mine too"]
    with pytest.raises(CompileError, match="inside the model's"):
        compile_model(slow_model(), dump=tmp_path / "out/model/dump", force=True)


def test_the_model_may_not_take_the_place_of_the_kernels(tmp_path):
    onnx.save(slow_model(), tmp_path / "model.onnx")
    with pytest.raises(CompileError, match="the dump needs"):
        dlr_compile.compile(tmp_path / "model.onnx", tmp_path / "kernels", dump=tmp_path)


def test_a_refused_model_leaves_no_earlier_dump(compile_model, tmp_path):
    dump = tmp_path / "dump"
    compile_model(slow_model(), dump=dump)
    refused = make_model(node("Warp", "x", domain="acme"), {"x": floats(3)})
    with pytest.raises(CompileError, match="cannot be compiled"):
        compile_model(refused, dump=dump, force=True)
    assert not list(dump.rglob("*.*"))


def test_a_rule_that_fails_leaves_the_converted_graph(compile_model, tmp_path, monkeypatch):
    monkeypatch.setitem(RULES, Matmul, [lambda *_: 1 / 0])
    with pytest.raises(CompileError, match="the compiler failed"):
        compile_model(slow_model(), dump=tmp_path / "dump")
    (file,) = (tmp_path / "dump").rglob("*.*")
    assert file.name == "0_converted.txt"
    assert "= matmul(%x, constant float64[9, 3])" in file.read_text()
