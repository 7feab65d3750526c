"""Sizes: integers, or expressions in the dimensions that only a run can know."""
