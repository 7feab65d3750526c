"""The release of Amazon's DLR whose API this package has."""

VERSION = "1.13.0"
