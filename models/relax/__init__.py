"""Relax models from TVM's own compilers. Each release runs in an environment of its own."""
