"""Finds and loads the ONNX model that a user names: a file, a folder or a Hugging Face id."""

import re
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

import onnx
from onnx import external_data_helper

from dlr_compile._errors import CompileError
from dlr_compile._no_telemetry import import_huggingface_hub

_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_USUAL_NAMES = ("model.onnx", "onnx/model.onnx")


def find_onnx_file(source: str, member: str | None) -> Path:
    """`member` picks one file of a folder or repository."""
    path = Path(source)
    if path.is_dir():
        names = [file.relative_to(path).as_posix() for file in path.rglob("*") if file.is_file()]
        return path / _choose(source, names, member)
    if path.is_file():
        if member is not None:
            raise CompileError(f"--file needs a folder or a repository, but {source} is a file")
        return path
    if _HUB_ID.fullmatch(source) and path.suffix != ".onnx":
        return _download(source, member)
    raise CompileError(
        f"{source}: expected an ONNX file, a folder or a Hugging Face id, found none"
    )


def load_onnx(path: Path) -> onnx.ModelProto:
    try:
        model = onnx.load(path, format="protobuf", load_external_data=False)
        _require_weights_beside_model(model)
        onnx.load_external_data_for_model(model, str(path.parent))
    except Exception as error:  # protobuf, onnx and the file system each have their own
        raise CompileError(f"{path}: expected an ONNX model, but: {error}") from error
    if not model.graph.output:
        raise CompileError(f"{path}: expected an ONNX model, found no graph with outputs")
    return model


def _require_weights_beside_model(model: onnx.ModelProto) -> None:
    """A model names the files of its external weights, and must not name just any file."""
    for tensor in external_data_helper._get_all_tensors(model):
        for entry in tensor.external_data:
            location = PurePosixPath(entry.value)
            if entry.key == "location" and (location.is_absolute() or ".." in location.parts):
                raise CompileError(f"its weights are outside its folder, in {entry.value!r}")


def _choose(source: str, names: Sequence[str], member: str | None) -> str:
    candidates = sorted(
        name for name in names if name.endswith(".onnx") and not Path(name).name.startswith(".")
    )
    for wanted in _USUAL_NAMES if member is None else (member,):
        if wanted in candidates:
            return wanted
    if member is None and len(candidates) == 1:
        return candidates[0]
    expected = member or "one .onnx file"
    advice = "; pick one with --file" if candidates else ""
    raise CompileError(
        f"{source}: expected {expected}, found {', '.join(candidates) or 'none'}{advice}"
    )


def _download(repository: str, member: str | None) -> Path:
    huggingface_hub = import_huggingface_hub()
    try:
        names = huggingface_hub.list_repo_files(repository)
        chosen = _choose(repository, names, member)
        # External weights are named after their model, as `model.onnx_data` is.
        wanted = [name for name in names if name.startswith(chosen)]
        paths = {name: huggingface_hub.hf_hub_download(repository, name) for name in wanted}
    except CompileError:
        raise
    except Exception as error:  # the client raises its own errors and those of its transport
        raise CompileError(
            f"{repository} is no local path, and fetching it from Hugging Face failed: {error}"
        ) from error
    return Path(paths[chosen])
