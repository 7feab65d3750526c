"""The Python call, and what it does to the program that makes it."""

import logging
import os
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
import pytest

import dlr_compile
from compiler.tests.small_network import save_small_network
from compiler.toolkit.dlr_command import dlr_command
from dlr_compile._recipes.platforms import X86_64
from dlr_compile._recipes.this_machine import default_recipe

_SOURCES = Path(dlr_compile.__file__).parents[1]
_MANUAL = Path(__file__).parents[2] / "docs" / "compiler.md"


def _python(script: str, folder: Path, **variables: str) -> subprocess.CompletedProcess[str]:
    """A process that has the package as if installed, and nothing of the models tool."""
    return subprocess.run(
        [sys.executable, "-c", script],
        cwd=folder,
        env={**os.environ, "PYTHONPATH": str(_SOURCES), **variables},
        capture_output=True,
        text=True,
        check=False,
    )


def test_a_call_logs_its_progress_and_prints_nothing(
    tmp_path: Path, caplog: pytest.LogCaptureFixture, capfd: pytest.CaptureFixture[str]
) -> None:
    source = save_small_network(tmp_path, "batch")
    with caplog.at_level(logging.INFO, "dlr_compile"):
        folder = dlr_compile.compile(source, tmp_path / "model", dims={"batch": 3})
    assert capfd.readouterr() == ("", "")
    assert f"using the recipe {default_recipe().name}" in caplog.messages
    assert folder == tmp_path / "model"
    assert np.load(folder / "cases/onnxruntime/output_0.npy").shape == (3, 10)
    subprocess.run([*dlr_command(X86_64), "test", folder], check=True)


def test_the_example_of_the_manual_runs(tmp_path: Path) -> None:
    (example,) = re.findall(r"```python\n(.*?)```", _MANUAL.read_text(), re.DOTALL)
    save_small_network(tmp_path, "batch").rename(tmp_path / "model.onnx")
    result = _python(example, tmp_path)
    assert result.returncode == 0, result.stderr
    subprocess.run([*dlr_command(X86_64), "test", tmp_path / "model"], check=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"executor": "aot"}, "'vm' or 'graph', found 'aot'"),
        ({"dims": {"batch": 0}}, "'batch': expected 1 to 2147483647, found 0"),
        ({"dims": {"batch": 2**31}}, "found 2147483648"),
        ({"dims": {"batch": "2"}}, "found '2'"),
        ({"recipe": ""}, "no recipe is named ''"),
    ],
)
def test_bad_arguments(options: dict[str, Any], message: str, tmp_path: Path) -> None:
    with pytest.raises(dlr_compile.CompileError, match=message):
        dlr_compile.compile(save_small_network(tmp_path, "batch"), tmp_path / "model", **options)
    assert not (tmp_path / "model").exists()


def test_the_public_names() -> None:
    public = [name for name in vars(dlr_compile) if not name.startswith("_")]
    assert sorted(public) == ["CompileError", "Frames", "compile", "recipes"]
    assert [path.name for path in _SOURCES.glob("dlr_compile/[!_]*")] == ["py.typed"]


def test_importing_the_package_loads_no_dependency(tmp_path: Path) -> None:
    script = (
        "import sys, dlr_compile._cli\n"
        "print(sys.modules.keys() & {'numpy', 'onnx', 'onnxruntime', 'llvmlite'})"
    )
    assert _python(script, tmp_path).stdout == "set()\n"


def test_a_linker_that_fails_is_named(tmp_path: Path) -> None:
    save_small_network(tmp_path)
    (tmp_path / "ld").write_text("#!/bin/sh\necho 'No space left on device' >&2; exit 1")
    (tmp_path / "ld").chmod(0o755)
    script = "import dlr_compile; dlr_compile.compile('small.onnx', 'out')"
    result = _python(script, tmp_path, PATH=f"{tmp_path}:{os.environ['PATH']}")
    assert re.search(r"/ld could not link \S+:\nNo space left on device", result.stderr)
