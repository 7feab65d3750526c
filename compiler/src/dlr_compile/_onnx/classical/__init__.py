"""Rewrites classical models, whose exports hold text and maps, as models of numbers alone."""
