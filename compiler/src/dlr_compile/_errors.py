"""The one error that is reported without a traceback."""


class CompileError(Exception):
    """A problem that the user can fix; the message says how."""
