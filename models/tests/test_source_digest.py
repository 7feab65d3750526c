from pathlib import Path

import pytest

from models.source_digest import source_digest

_SOURCES = {
    "main": "import os\nimport tool.absolute\nfrom tool import submodule\nfrom .relative import x",
    "absolute": "import tool.indirect",
    "indirect": "import tool.main",
    "submodule": "",
    "relative": "x = 1",
    "unrelated": "",
}


@pytest.mark.parametrize(
    ("module", "addition", "matters"),
    [
        *((name, "y = 2", name != "unrelated") for name in _SOURCES),
        ("main", "# a comment", False),
    ],
)
def test_only_imported_code_matters(
    tmp_path: Path, module: str, addition: str, matters: bool
) -> None:
    (tmp_path / "tool").mkdir()
    for name, source in _SOURCES.items():
        (tmp_path / "tool" / f"{name}.py").write_text(source)
    before = source_digest("tool.main", [tmp_path])
    (tmp_path / "tool" / f"{module}.py").write_text(f"{_SOURCES[module]}\n{addition}")
    assert (source_digest("tool.main", [tmp_path]) != before) == matters
