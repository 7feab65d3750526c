"""The version of the package, which each compiled model records."""

VERSION = "0.1.0"
