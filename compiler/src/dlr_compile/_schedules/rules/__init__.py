"""Which Relay calls become which kernels."""
