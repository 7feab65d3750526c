"""Drives TVM: from a Relay module to the files of a model folder."""
