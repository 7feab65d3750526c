import multiprocessing
import time
from pathlib import Path

import pytest

from models import cache


def _write(folder: Path, key: str, content: str) -> None:
    def fill(fresh: Path) -> None:
        (fresh / content).touch()

    cache.ensure(folder, key, fill)


def _visible(folder: Path) -> list[str]:
    return [path.name for path in folder.glob("[!.]*")]


def test_the_same_key_is_built_once(tmp_path: Path) -> None:
    _write(tmp_path / "model", "key", "first")
    _write(tmp_path / "model", "key", "second")
    assert _visible(tmp_path / "model") == ["first"]


def test_a_new_key_replaces_the_whole_folder(tmp_path: Path) -> None:
    _write(tmp_path / "model", "old", "first")
    _write(tmp_path / "model", "new", "second")
    assert _visible(tmp_path / "model") == ["second"]


def test_a_failed_build_keeps_the_old_folder(tmp_path: Path) -> None:
    def fail(fresh: Path) -> None:
        (fresh / "half").touch()
        raise RuntimeError("interrupted")

    _write(tmp_path / "model", "old", "first")
    with pytest.raises(RuntimeError, match="interrupted"):
        cache.ensure(tmp_path / "model", "new", fail)
    assert _visible(tmp_path / "model") == ["first"]
    assert not cache.is_current(tmp_path / "model", "new")


def test_what_a_killed_build_left_is_discarded(tmp_path: Path) -> None:
    (tmp_path / ".model.new").mkdir()
    (tmp_path / ".model.new" / "half").touch()
    _write(tmp_path / "model", "key", "whole")
    assert _visible(tmp_path / "model") == ["whole"]


def _build_slowly(root: Path) -> list[str]:
    def fill(fresh: Path) -> None:
        with (root / "log").open("a") as log:
            log.write("built\n")
        time.sleep(0.5)
        (fresh / "whole").touch()

    cache.ensure(root / "model", "key", fill)
    return _visible(root / "model")


def test_concurrent_callers_share_one_build(tmp_path: Path) -> None:
    with multiprocessing.get_context("spawn").Pool(4) as pool:
        assert pool.map(_build_slowly, [tmp_path] * 4) == [["whole"]] * 4
    assert (tmp_path / "log").read_text() == "built\n"
