"""The models that tests, examples and benchmarks use. See docs/models.md."""

import sys

from models.paths import COMPILER_SOURCES

# The tool runs from a checkout, with that checkout's compiler and nothing installed.
if str(COMPILER_SOURCES) not in sys.path:
    sys.path.insert(0, str(COMPILER_SOURCES))
