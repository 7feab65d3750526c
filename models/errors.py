"""The one error that the tool reports without a traceback."""

import sys
from collections.abc import Callable


class ToolError(Exception):
    """A problem that the user can fix; the message says how."""


def exit_status(command: Callable[[], None]) -> int:
    """Run a command, and turn a `ToolError` into one message and status 1."""
    try:
        command()
    except ToolError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    return 0
