"""The release of Amazon's DLR whose API this package has."""

NAME = ["DLRModel"]
VERSION = "1.13.0"
