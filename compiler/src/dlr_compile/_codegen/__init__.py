"""Writes LLVM IR from Python, and turns it into machine code."""
