"""Estimates for 64-bit ARM, made without the hardware."""
