"""Tests of the installed package, which `.ci/run drop-in` builds and runs."""
