"""A network compiled for the VM with the schedules of `models.schedules`."""

from pathlib import Path

import onnx

from models.builders.untuned import finish_folder
from models.compiler.export import Executor
from models.compiler.onnx_import import import_onnx
from models.compiler.platforms import X86_64_V3
from models.compiler.tuning import export_tuned_model


def build(folder: Path, source: Path) -> None:
    network = import_onnx(onnx.load(source / "model.onnx"))
    export_tuned_model(network, X86_64_V3, Executor.VM, folder)
    finish_folder(folder, source)
