"""Where scripts written for DLR find its exception."""


class DLRError(Exception):
    """A failure of `DLRModel`. Its `__cause__` is the `dlr.Error` that says of which kind."""
