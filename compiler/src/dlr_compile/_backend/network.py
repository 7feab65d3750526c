"""What a front end hands to the back end."""

from dataclasses import dataclass

from dlr_compile._tvm import tvm


@dataclass(frozen=True)
class Network:
    module: tvm.IRModule
    output_names: list[str]
