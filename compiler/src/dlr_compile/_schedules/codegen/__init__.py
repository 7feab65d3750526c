"""From Python to LLVM IR, and from there to a Relay operator."""
