"""The peers that run from Python, each with its best settings for the latency of one run."""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from compiler.toolkit.cases import Array
from compiler.toolkit.no_telemetry import import_onnxruntime

Run = Callable[[Sequence[Array]], Sequence[Array]]
Load = Callable[[Path, int], Run]


def onnxruntime() -> Load:
    library = import_onnxruntime()

    def load(model: Path, threads: int) -> Run:
        options = library.SessionOptions()
        options.intra_op_num_threads = threads
        session = library.InferenceSession(str(model), options, providers=["CPUExecutionProvider"])
        names = [value.name for value in session.get_inputs()]
        return lambda inputs: session.run(None, dict(zip(names, inputs, strict=True)))

    return load


def openvino() -> Load:
    # Importing OpenVINO reports to a server, unless importing this package fails.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    core = openvino.Core()
    # The first query loads the CPU plugin, which must not count as loading a model.
    core.get_property("CPU", "FULL_DEVICE_NAME")

    def load(model: Path, threads: int) -> Run:
        settings = {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_PRECISION_HINT": "f32",
            "INFERENCE_NUM_THREADS": threads,
            # Or else it uses one thread on a machine whose two processors share a core.
            "ENABLE_HYPER_THREADING": True,
        }
        request = core.compile_model(model, "CPU", settings).create_infer_request()

        def run(inputs: Sequence[Array]) -> Sequence[Array]:
            outputs = request.infer(list(inputs), share_inputs=True, share_outputs=True)
            return list(outputs.to_tuple())

        return run

    return load


def litert() -> Load:
    from ai_edge_litert.interpreter import Interpreter

    def load(model: Path, threads: int) -> Run:
        # The interpreter hands the graph to XNNPACK by default.
        interpreter = Interpreter(str(model), num_threads=threads)
        interpreter.allocate_tensors()
        sources = [it["index"] for it in interpreter.get_input_details()]
        results = [it["index"] for it in interpreter.get_output_details()]

        def run(inputs: Sequence[Array]) -> Sequence[Array]:
            for index, array in zip(sources, inputs, strict=True):
                interpreter.set_tensor(index, array)
            interpreter.invoke()
            return [interpreter.get_tensor(index) for index in results]

        return run

    return load


# Each function imports its runtime and returns a loader, so that load times leave out the import.
RUNTIMES: dict[str, Callable[[], Load]] = {
    "onnxruntime": onnxruntime,
    "OpenVINO": openvino,
    "LiteRT": litert,
}
