"""Compiles with generated kernels where a rule applies, and with TVM's schedules elsewhere."""

from dataclasses import replace
from pathlib import Path

from dlr_compile._backend.constant_folding import quick_constant_folding
from dlr_compile._backend.export import export_model
from dlr_compile._backend.network import Network
from dlr_compile._recipes.platforms import Platform
from dlr_compile._request import Executor
from dlr_compile._schedules import build_context, rewrite


def export_with_generated_kernels(
    network: Network, platform: Platform, executor: Executor, folder: Path
) -> None:
    with build_context(platform.target):
        with quick_constant_folding():
            module = rewrite(network.module, platform.target)
        export_model(replace(network, module=module), platform, executor, folder)
