"""Keeps TVM's output to what a user of this tool can act on."""

import logging


def hide_tuning_advice() -> None:
    """TVM suggests auto-tuning on every build that uses a schedule without a tuning log."""
    logging.getLogger("autotvm").setLevel(logging.ERROR)
