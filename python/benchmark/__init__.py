"""The package beside its peers, from Python."""
