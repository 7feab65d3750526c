"""Drives TVM: from a Relay module to the files of a model folder."""

import os

# Otherwise TVM tries to download tuning logs.
os.environ["TOPHUB_LOCATION"] = "NONE"
