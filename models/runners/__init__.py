"""Runs models on the independent runtimes that expected outputs come from."""
