"""Runs an ONNX model on onnxruntime, with no node fused or rewritten."""

import ctypes
import logging
import re
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from concurrent.futures import TimeoutError as FutureTimeoutError
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import defs, helper, version_converter

from dlr_compile._dtypes import numpy_dtype
from dlr_compile._formats.cases import Array
from dlr_compile._no_telemetry import import_onnxruntime
from dlr_compile._onnx.external_data import external_bytes
from dlr_compile._onnx.frame_stage import FrameStage
from dlr_compile._onnx.protos import nodes_inside

_LOG = logging.getLogger("dlr_compile")
_DEFAULT_DOMAINS = ("", "ai.onnx")
_OLDEST_OPSET = 7
# The IR versions that onnxruntime is given. Later ones only add types, and each onnxruntime refuses
# those that are newer than itself.
_IR_VERSIONS = range(4, 11)
# The time limit of one run, since a made-up input may keep a loop from ending.
_LONGEST_RUN_SECONDS = 120
# With more weights than this, a model is loaded for each run, and takes no memory between runs.
_MOST_RESIDENT_BYTES = 512 << 20
# What is cut from onnxruntime's messages: a status, or a place in its sources with a C++ signature.
_INTERNALS = re.compile(r"\[ONNXRuntimeError\] : \d+ : \w+ : |\S+\.(cc|h):\d+ .*?\)( const)? ")


class ReferenceFailedError(Exception):
    """onnxruntime refused a model or its inputs."""


def _failure(error: Exception) -> ReferenceFailedError:
    _LOG.debug("onnxruntime: %s", error)
    return ReferenceFailedError(_INTERNALS.sub("", str(error)).strip().partition("\n")[0])


class Session:
    """A model that onnxruntime has loaded."""

    def __init__(self, model: onnx.ModelProto, folder: Path, threads: int = 0) -> None:
        """Loads the model. `folder` has the files of external data."""
        self._onnxruntime = import_onnxruntime()
        self._frames = FrameStage(model)
        model = self._frames.rest
        options = self._onnxruntime.SessionOptions()
        options.log_severity_level = 4
        options.intra_op_num_threads = threads
        options.graph_optimization_level = self._onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.enable_cpu_mem_arena = False
        for key, value in (
            ("session.model_external_initializers_file_folder_path", str(folder.resolve())),
            ("session.disable_prepacking", "1"),
            ("session.intra_op.allow_spinning", "0"),
        ):
            options.add_session_config_entry(key, value)
        try:
            self._session = self._onnxruntime.InferenceSession(
                model.SerializeToString(), options, ["CPUExecutionProvider"], enable_fallback=False
            )
        except Exception as error:  # onnxruntime's errors have no common base
            raise _failure(error) from error
        names = (value.name for value in self._session.get_inputs())
        self.input_names = [name for name in names if name not in self._frames.results]

    def run(self, feeds: Mapping[str, Any]) -> list[Any]:
        options = self._onnxruntime.RunOptions()
        options.log_severity_level = 4
        # The model runs in another thread, so that this one can notice Ctrl-C.
        with ThreadPoolExecutor(1) as pool:
            try:
                return pool.submit(self._run, feeds, options).result(_LONGEST_RUN_SECONDS)
            except FutureTimeoutError as error:
                raise ReferenceFailedError(f"a run takes over {_LONGEST_RUN_SECONDS} s") from error
            except Exception as error:
                raise _failure(error) from error
            finally:
                options.terminate = True

    def _run(self, feeds: Mapping[str, Any], options: object) -> list[Any]:
        feeds = self._frames.completed(feeds)
        declared = (*self._session.get_inputs(), *self._session.get_outputs())
        if all(value.type != "tensor(bfloat16)" for value in declared):
            return list(self._session.run(None, dict(feeds), options))
        # The usual call has no numpy type for bfloat16.
        arrays = {name: np.asarray(array, order="C") for name, array in feeds.items()}
        wrap = self._onnxruntime.OrtValue.ortvalue_from_numpy_with_onnx_type
        values = {
            name: wrap(array, helper.np_dtype_to_tensor_dtype(array.dtype))
            for name, array in arrays.items()
        }
        return [*map(_array_of, self._session.run_with_ort_values(None, values, options))]


def _array_of(value: Any) -> Array:  # noqa: ANN401
    if value.data_type() != "tensor(bfloat16)":
        return np.array(value.numpy())
    elements = ctypes.string_at(value.data_ptr(), value.tensor_size_in_bytes())
    return np.frombuffer(elements, numpy_dtype("bfloat16")).reshape(value.shape())


class Reference:
    """The model that results are compared with, in an opset that onnxruntime takes."""

    def __init__(self, model: onnx.ModelProto, folder: Path) -> None:
        self.model = _with_known_versions(model)
        self.folder = folder
        # Why onnxruntime cannot load the model, if it cannot.
        self.refusal: str | None = None
        self.is_large = external_bytes(model) > _MOST_RESIDENT_BYTES
        self._session: Session | None = None
        self._last: tuple[Sequence[Array], list[Array]] | None = None
        try:
            self._session = Session(self.model, folder)
        except ReferenceFailedError as error:
            self.refusal = str(error)

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        """Runs the model. The last outputs are cached, since inputs are often tried before use."""
        if self._last is None or [*map(id, inputs)] != [*map(id, self._last[0])]:
            session = self._session or Session(self.model, self.folder)
            self._session = None if self.is_large else session
            feeds = dict(zip(session.input_names, inputs, strict=True))
            self._last = (inputs, session.run(feeds))
        return self._last[1]

    def load_part(self, graph: onnx.GraphProto) -> Session:
        """Loads a graph made of some of the model's nodes."""
        part = helper.make_model(
            graph,
            ir_version=self.model.ir_version,
            opset_imports=self.model.opset_import,
            functions=self.model.functions,
        )
        return Session(part, self.folder, threads=1)


def _with_known_versions(model: onnx.ModelProto) -> onnx.ModelProto:
    """A copy of the model, converted to an opset and an IR version that onnxruntime knows."""
    opset = next((it.version for it in model.opset_import if it.domain in _DEFAULT_DOMAINS), None)
    known = onnx.ModelProto()
    known.CopyFrom(model)
    if opset is not None and (nearest := _nearest_opset(opset)) != opset:
        tops = [*model.graph.node, *(node for it in model.functions for node in it.node)]
        nodes = (it for top in tops for it in (top, *nodes_inside(top, model)))
        operators = {it.op_type for it in nodes if it.domain in _DEFAULT_DOMAINS}
        if nearest < opset and all(_is_same(it, nearest, opset) for it in operators):
            for imports in (known.opset_import, *(it.opset_import for it in known.functions)):
                for entry in imports:
                    entry.version = nearest if entry.domain in _DEFAULT_DOMAINS else entry.version
        else:
            try:
                known = version_converter.convert_version(model, nearest)
            except Exception:  # onnxruntime will say what it lacks
                _LOG.debug("opset %d cannot be converted", opset, exc_info=True)
    known.ir_version = min(max(known.ir_version, _IR_VERSIONS[0]), _IR_VERSIONS[-1])
    return known


def _nearest_opset(opset: int) -> int:
    """The newest opset up to `opset` that onnxruntime loads, or else its oldest."""
    value = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, [1])
    graph = helper.make_graph([], "probe", [value], [value])
    for candidate in range(min(opset, defs.onnx_opset_version()), _OLDEST_OPSET, -1):
        imports = [helper.make_opsetid("", candidate)]
        probe = helper.make_model(graph, ir_version=_IR_VERSIONS[-1], opset_imports=imports)
        try:
            Session(probe, Path(), threads=1)
        except ReferenceFailedError:
            continue
        return candidate
    return _OLDEST_OPSET


def _is_same(operator: str, older: int, newer: int) -> bool:
    """Whether an operator has one meaning in two opsets. Most new versions only add types."""
    try:
        before, after = (defs.get_schema(operator, opset) for opset in (older, newer))
    except defs.SchemaError:
        return False
    return (before.doc, set(before.attributes)) == (after.doc, set(after.attributes))
