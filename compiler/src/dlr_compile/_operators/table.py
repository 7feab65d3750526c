"""Every converter. An operator that ONNX defines by a function of others needs none."""

import importlib
import pkgutil
from functools import cache

from dlr_compile import _operators
from dlr_compile._operators.call import CONVERTERS, Converter

# The newest opset of each domain whose changes the converters follow.
NEWEST_OPSETS = {"": 28, "ai.onnx.ml": 5}


@cache
def converters() -> dict[tuple[str, str], Converter]:
    for module in pkgutil.iter_modules(_operators.__path__):
        importlib.import_module(f"{_operators.__name__}.{module.name}")
    return CONVERTERS
