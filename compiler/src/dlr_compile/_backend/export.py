"""Compiles a network and writes the files that a runtime loads."""

from pathlib import Path

from dlr_compile._backend.constant_folding import quick_constant_folding
from dlr_compile._backend.network import Network
from dlr_compile._backend.signature import signature
from dlr_compile._formats import executable, layouts
from dlr_compile._formats.metadata import write_metadata
from dlr_compile._progress import step
from dlr_compile._recipes.platforms import Platform
from dlr_compile._request import Executor
from dlr_compile._tvm import relay, tvm


def export_model(network: Network, platform: Platform, executor: Executor, folder: Path) -> None:
    write_metadata(folder, *signature(network.module, network.output_names))
    compile_and_write = _write_vm if executor == "vm" else _write_graph
    with step(f"compiling for {platform.name}"), quick_constant_folding():
        with tvm.transform.PassContext(opt_level=3):
            kernels = compile_and_write(network.module, platform.target, folder)
        kernels.export_library(
            folder / "compiled.so",
            fcompile=lambda library, objects: platform.link(Path(library), objects, ["-lm"]),
        )


def _write_vm(module: tvm.IRModule, target: str, folder: Path) -> tvm.runtime.Module:
    code, kernels = relay.vm.compile(module, target).save()
    # The round trip drops the compiler's heap addresses from the file.
    (folder / "code.ro").write_bytes(layouts.encode(executable.parse(bytes(code))))
    return kernels


def _write_graph(module: tvm.IRModule, target: str, folder: Path) -> tvm.runtime.Module:
    factory = relay.build(module, target)
    (folder / "compiled_model.json").write_text(factory.get_graph_json())
    (folder / "compiled.params").write_bytes(tvm.runtime.save_param_dict(factory.get_params()))
    return factory.get_lib()
