"""Finds and loads the ONNX model that a user names: a file, a folder or a Hugging Face id."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import onnx

from dlr_compile._errors import CompileError
from dlr_compile._formats.file_kinds import kind_by_content, kind_by_name
from dlr_compile._formats.manifest import file_digest
from dlr_compile._formats.mapped import file_part
from dlr_compile._no_telemetry import import_huggingface_hub
from dlr_compile._onnx.classical.adaptation import adapt_classical_model
from dlr_compile._onnx.external_data import locate_external_data, stated_bytes
from dlr_compile._onnx.inline_data import parse_in_place

_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_USUAL_NAMES = ("model.onnx", "onnx/model.onnx")
# In a smaller file, copies of the weights cost too little to be worth avoiding.
_FEWEST_BYTES_PARSED_IN_PLACE = 16 << 20


@dataclass(frozen=True)
class Source:
    """An ONNX model as it was loaded, and where its weights are."""

    model: onnx.ModelProto
    sha256: str
    # The folder that the model's external data is relative to, and the files by their own names.
    data_folder: Path
    data_files: dict[str, Path]
    # For a classical model, the keys of the metadata that describe its table and its labels.
    table_keys: dict[str, object]

    def weight_bytes(self) -> int:
        """The size of the weights that a node reads, counting only those left in their files."""
        read = {name for node in self.model.graph.node for name in node.input}
        return stated_bytes(it for it in self.model.graph.initializer if it.name in read)


def find_onnx_file(source: str, member: str | None) -> Path:
    """The ONNX file that `source` stands for. `member` picks one of a folder or repository."""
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


def load_onnx(path: Path) -> Source:
    """Loads a model, and rewrites a classical one as a model of numbers.

    External data stays in its files, and so do the weights of a large model.
    """
    try:
        if kind := kind_by_content(path):
            raise CompileError(f"expected an ONNX model, found {kind}")
        sha256 = file_digest(path, "sha256")
        content = file_part(path)
    except OSError as error:
        raise CompileError(f"cannot read it: {error.strerror}") from error
    try:
        if len(content) >= _FEWEST_BYTES_PARSED_IN_PLACE and _has_plain_name(path):
            model = parse_in_place(content, path.name)
        else:
            model = onnx.load_model_from_string(bytes(content))
    except Exception as error:  # protobuf's implementations each have their own
        raise _no_model(path, "a file that is cut short, damaged or of another format") from error
    if not model.graph.output:
        raise _no_model(path, "no graph with outputs" if content else "an empty file")
    folder, files = locate_external_data(model, path)
    others = {name: it for name, it in files.items() if name != path.name}
    return Source(model, sha256, folder, others, adapt_classical_model(model, folder))


def _has_plain_name(path: Path) -> bool:
    """Whether protobuf and onnxruntime can take the file's path, for which it must be Unicode."""
    return path.name.isprintable() and str(path.resolve()).isprintable()


def _no_model(path: Path, found: str) -> CompileError:
    """The error for a file that is no model. Other protobuf formats are guessed by its name."""
    kind = kind_by_name(path.name)
    problem = f"what seems to be {kind}" if kind else f"{found}; download or export it again"
    return CompileError(f"expected an ONNX model, found {problem}")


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
    advice = "; pick one with --file" if candidates else _other_model_among(names)
    raise CompileError(
        f"{source}: expected {expected}, found {', '.join(candidates) or 'none'}{advice}"
    )


def _other_model_among(names: Sequence[str]) -> str:
    kinds = ((name, kind_by_name(name)) for name in sorted(names))
    return next((f". {name} seems to be {kind}" for name, kind in kinds if kind), "")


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
