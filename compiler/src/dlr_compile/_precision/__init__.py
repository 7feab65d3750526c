"""Passes that change which numbers a graph computes with."""
