"""The commands that run in the pinned environment."""
