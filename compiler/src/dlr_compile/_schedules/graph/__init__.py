"""Analyses of Relay graphs that the rules share."""
