"""Compiles models for `dlr`. See docs/models.md."""
