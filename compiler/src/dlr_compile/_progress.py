"""Progress messages: a log for programs, which commands show on stderr."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager

_LOG = logging.getLogger("dlr_compile")


def say(message: str) -> None:
    _LOG.info(message)


@contextmanager
def step(description: str) -> Iterator[None]:
    """Announce a slow step, and say how long it took."""
    say(f"{description} ...")
    start = time.monotonic()
    yield
    say(f"{description}: done in {time.monotonic() - start:.1f} s")


@contextmanager
def progress_shown(label: str) -> Iterator[None]:
    """Print the messages to stderr, because callers parse stdout."""
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter(f"[{label}] %(message)s"))
    level = _LOG.level
    propagates = _LOG.propagate
    _LOG.addHandler(handler)
    _LOG.setLevel(logging.INFO)
    _LOG.propagate = False  # TVM may give the root logger a handler, which would repeat them
    try:
        yield
    finally:
        _LOG.removeHandler(handler)
        _LOG.setLevel(level)
        _LOG.propagate = propagates
