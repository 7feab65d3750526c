"""An exception for each kind of failure. After any of them, the model is still usable."""


class Error(Exception):
    """Any failure of a `Model`."""


class IoError(Error, OSError):
    """A file could not be read, or the system refused a resource."""


class InvalidModelError(Error):
    """A part of the model is missing, ambiguous, damaged or at odds with another."""


class UnsupportedError(Error):
    """The model or an option is valid, but this runtime or machine cannot serve it."""


class LimitExceededError(Error):
    """A size, count or depth is past one of the documented limits."""


class IntegrityError(Error):
    """The model's files are not the ones in its manifest."""


class LibraryError(Error):
    """A shared library could not be loaded."""


class NotFoundError(Error, LookupError):
    """The model has no input of that name, or takes no table."""


class TypeMismatchError(Error, TypeError):
    """An array does not have the input's dtype."""


class ShapeMismatchError(Error, ValueError):
    """An array or a table does not have a shape that the model takes."""


class InvalidArgumentError(Error, ValueError):
    """An argument makes no sense, whatever the model."""


class InvalidInputError(Error, ValueError):
    """The model does not take these values: an index is out of range, say."""


class InputNotSetError(Error):
    """An input has never been given."""


class ExecutionError(Error):
    """A kernel or the model's own program failed."""


class OutOfMemoryError(Error, MemoryError):
    """An allocation failed, or would have passed the model's memory limit."""


class CancelledError(Error):
    """The run was stopped by its `CancelToken`."""


class DeadlineExceededError(Error, TimeoutError):
    """The run was stopped by its timeout."""


class CrashedError(Error):
    """The worker process of an isolated model died. The next run gets a new one."""
