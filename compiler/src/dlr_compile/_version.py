"""The version of the package, which each compiled model records."""

# The build reads this line without running it, so it must stay a literal of this name.
__version__ = "0.1.0"
