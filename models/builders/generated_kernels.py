"""A network compiled for the VM with the compiler's generated kernels."""

from pathlib import Path

import onnx

from dlr_compile._backend.generated_kernels import export_with_generated_kernels
from dlr_compile._onnx.to_relay import import_onnx
from dlr_compile._recipes.platforms import X86_64_V3
from models.builders.default_schedules import finish_folder


def build(folder: Path, source: Path) -> None:
    network = import_onnx(onnx.load(source / "model.onnx"))
    export_with_generated_kernels(network, X86_64_V3, "vm", folder)
    finish_folder(folder, source)
