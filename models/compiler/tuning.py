"""Compiles with this project's schedules where they apply, and with TVM's elsewhere."""

from dataclasses import replace
from pathlib import Path

from models import schedules
from models.compiler.constant_folding import quick_constant_folding
from models.compiler.export import Executor, export_model
from models.compiler.onnx_import import Network
from models.compiler.platforms import Platform


def export_tuned_model(
    network: Network, platform: Platform, executor: Executor, folder: Path
) -> None:
    with schedules.build_context(platform.target):
        with quick_constant_folding():
            module = schedules.rewrite(network.module, platform.target)
        export_model(replace(network, module=module), platform, executor, folder)
