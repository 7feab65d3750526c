import hashlib
import threading
from collections.abc import Iterator
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import pytest

from models.downloads import fetch_once, fetch_url
from models.errors import ToolError

_CONTENT = b"weights" * 1000
_SHA256 = hashlib.sha256(_CONTENT).hexdigest()


@pytest.fixture
def server(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Iterator[str]:
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    (tmp_path / "weights").write_bytes(_CONTENT)
    handler = partial(SimpleHTTPRequestHandler, directory=str(tmp_path))
    with HTTPServer(("127.0.0.1", 0), handler) as http:
        threading.Thread(target=http.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{http.server_port}"
        http.shutdown()


def _fetch(url: str, sha256: str, tmp_path: Path) -> Path:
    return fetch_once("the weights", sha256, partial(fetch_url, url), tmp_path / "store")


def test_a_file_is_downloaded_once(server: str, tmp_path: Path) -> None:
    assert _fetch(f"{server}/weights", _SHA256, tmp_path).read_bytes() == _CONTENT
    assert _fetch(f"{server}/gone", _SHA256, tmp_path).read_bytes() == _CONTENT


def test_a_damaged_copy_is_downloaded_again(server: str, tmp_path: Path) -> None:
    _fetch(f"{server}/weights", _SHA256, tmp_path).write_bytes(b"damaged")
    assert _fetch(f"{server}/weights", _SHA256, tmp_path).read_bytes() == _CONTENT


def test_a_wrong_digest_is_refused_and_nothing_is_kept(server: str, tmp_path: Path) -> None:
    with pytest.raises(ToolError, match=f"the weights: expected SHA-256 0+, found {_SHA256}"):
        _fetch(f"{server}/weights", "0" * 64, tmp_path)
    assert list((tmp_path / "store").glob("[!.]*")) == []


def test_a_failed_download_names_what_was_wanted(server: str, tmp_path: Path) -> None:
    with pytest.raises(ToolError, match=r"could not download the weights.*404"):
        _fetch(f"{server}/gone", _SHA256, tmp_path)
