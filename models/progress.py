"""Progress messages. They go to stderr, because callers parse stdout."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager


def say(message: str) -> None:
    print(f"[models] {message}", file=sys.stderr, flush=True)


@contextmanager
def step(description: str) -> Iterator[None]:
    """Announce a slow step, and say how long it took."""
    say(f"{description} ...")
    start = time.monotonic()
    yield
    say(f"{description}: done in {time.monotonic() - start:.1f} s")
