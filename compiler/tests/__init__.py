"""Tests of the compiler. They need nothing from `models`."""
