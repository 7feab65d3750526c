"""Tests of the models tool. Run them with `python3 -m models python -m pytest`."""
