"""One back end with one precision."""

from dataclasses import dataclass
from enum import Enum

from dlr_compile._recipes.platforms import Platform


class Precision(Enum):
    FP32 = "fp32"
    FP16 = "fp16"
    HALF = "half"
    INT8 = "int8"
    INT4 = "int4"


@dataclass(frozen=True)
class Recipe:
    name: str
    platform: Platform
    precision: Precision
