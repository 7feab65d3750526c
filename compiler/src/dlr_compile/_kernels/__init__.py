"""The loop nests that are written for speed."""
