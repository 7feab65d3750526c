"""The compiler's generated kernels, for a Relay module of your own. See docs/schedules.md."""

from dlr_compile._schedules import build_context, rewrite

__all__ = ["build_context", "rewrite"]
