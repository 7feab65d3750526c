"""Nothing phones home."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from compiler.tests.small_network import save_small_network

# Seen by native libraries and child processes too, unlike a mock of Python's `socket`.
_NETWORK_TRAP = r"""
#include <errno.h>
#include <netdb.h>
#include <stdio.h>
#include <sys/socket.h>

int socket(int family, int type, int protocol) {
  if (family != AF_UNIX) fputs("network trap: socket\n", stderr);
  errno = EACCES;
  return -1;
}

int getaddrinfo(const char *host, const char *port, const struct addrinfo *hints,
                struct addrinfo **found) {
  fprintf(stderr, "network trap: lookup of %s\n", host);
  return EAI_FAIL;
}
"""


def _python(*arguments: str | Path, **variables: str) -> subprocess.CompletedProcess[str]:
    """A process that inherits none of the settings under test."""
    settings = ("ORT_DISABLE_TELEMETRY", "HF_HUB_DISABLE_TELEMETRY")
    inherited = {name: value for name, value in os.environ.items() if name not in settings}
    command = [sys.executable, *arguments]
    return subprocess.run(
        command, env=inherited | variables, capture_output=True, text=True, check=False
    )


@pytest.mark.parametrize("inherited", [None, "0"])
@pytest.mark.parametrize(
    ("library", "variable"),
    [("onnxruntime", "ORT_DISABLE_TELEMETRY"), ("huggingface_hub", "HF_HUB_DISABLE_TELEMETRY")],
)
def test_telemetry_is_off_when_the_library_loads(
    library: str, variable: str, inherited: str | None, tmp_path: Path
) -> None:
    # A stand-in reports what it sees, so that even a failure of this test sends nothing.
    (tmp_path / f"{library}.py").write_text(
        f"import os\nprint(os.environ.get({variable!r}))\ndef disable_telemetry_events(): pass"
    )
    script = (
        f"import sys; sys.path.insert(0, {str(tmp_path)!r})\n"
        f"from dlr_compile import _no_telemetry; _no_telemetry.import_{library}()"
    )
    result = _python("-c", script, **({variable: inherited} if inherited else {}))
    assert result.stdout == "1\n", result.stderr


def test_compiling_a_local_file_uses_no_network(tmp_path: Path) -> None:
    trap = str(tmp_path / "trap.so")
    build = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", trap]
    subprocess.run(build, input=_NETWORK_TRAP, text=True, check=True)
    control = _python("-c", "import socket; socket.socket()", LD_PRELOAD=trap)
    assert "network trap: socket" in control.stderr

    source = str(save_small_network(tmp_path))
    arguments = [source, "--recipe", "x86_64_fp32", "-o", str(tmp_path / "model")]
    home = tmp_path / "home"
    home.mkdir()
    result = _python("-m", "dlr_compile", *arguments, LD_PRELOAD=trap, HOME=str(home))
    assert result.returncode == 0, result.stderr
    assert "network trap" not in result.stderr
    # Telemetry would keep an identifier of the device here.
    assert [path for path in home.rglob("*") if path.is_file()] == []
