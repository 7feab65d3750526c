"""The package's own API."""

import dataclasses
import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from numpy.typing import ArrayLike

from dlr import _native
from dlr._arrays import Array
from dlr._loading import Options, load
from dlr._tables import Table, to_json, with_labels
from dlr.errors import InvalidArgumentError, NotFoundError


@dataclass(frozen=True)
class TensorInfo:
    """What a model declares of an input or output. None is a dynamic dimension, or unknown."""

    name: str
    dtype: str | None
    shape: tuple[int | None, ...] | None


class Model:
    """A model from a folder, an archive or a single library. Loading runs its native code.

    Threads that share a model take turns; to run at once, give each a `fork`. A pickled model is
    its path and its options, and is loaded again, with no state bound, when it is unpickled.

    Args:
        recipe: The variant of a model that was compiled with several recipes. The default is
            DLR_RECIPE, or the best that this CPU runs.
        runtime: `libdlr` and `libtvm` run what the built-in one cannot, such as a TensorRT model.
        library: The file of such a runtime. For `libdlr`, the default is the model's own.
        device: `cpu`, `cuda:N` or `opencl:N`. The default is the first of the kind that the
            model was compiled for.
        kernel_cache: A folder that keeps the GPU kernels that are built from the model's source.
            The default is DLR_KERNEL_CACHE, else none.
        threads: How many compute. The default is TVM_NUM_THREADS, OMP_NUM_THREADS or one for
            each big core.
        allocator: `pooled` keeps memory between runs, and `naive` frees it.
        memory_limit: The most bytes for inputs, intermediate results and outputs.
        verify: By default, the library, program and weights must match the model's manifest, if
            it has one. True requires one and checks every file, and False checks nothing.
        cpu_check: Refuse kernels with instructions that this CPU lacks.
        map_weights: Map the weights from `code.ro`, so that processes share them. Nothing may
            write to that file while the model exists.
        isolated: Run in a worker process, so that a crash is an exception.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        recipe: str | None = None,
        runtime: Literal["builtin", "libdlr", "libtvm"] = "builtin",
        library: str | os.PathLike[str] | None = None,
        device: str | None = None,
        kernel_cache: str | os.PathLike[str] | None = None,
        threads: int | None = None,
        allocator: Literal["pooled", "naive"] | None = None,
        memory_limit: int | None = None,
        verify: bool | None = None,
        cpu_check: bool = True,
        map_weights: bool = False,
        isolated: bool = False,
    ) -> None:
        options = Options(
            recipe=recipe,
            runtime=runtime,
            library=None if library is None else Path(library).absolute(),
            isolated=isolated,
            device=device,
            kernel_cache=None if kernel_cache is None else Path(kernel_cache).absolute(),
            threads=threads,
            allocator=allocator,
            memory_limit=memory_limit,
            verify=verify,
            cpu_check=cpu_check,
            map_weights=map_weights,
        )
        self._path = Path(path).absolute()
        self._options = options
        self._load()

    def _load(self) -> None:
        self._native = load(self._path, self._options)
        self._labelled = self._native.labelled
        # For each input that is bound as state, the position of the output that feeds it.
        self._state: dict[str, int] = {}
        self._output_names = _unique([name for name, _, _ in self._native.outputs or ()])

    @property
    def inputs(self) -> list[TensorInfo]:
        """The declared inputs."""
        return [_info(*declared) for declared in self._native.inputs]

    @property
    def outputs(self) -> list[TensorInfo] | None:
        """The declared outputs. A VM model without metadata declares none."""
        if (outputs := self._native.outputs) is None:
            return None
        return [
            _info(self._output_names[at], "object" if at in self._labelled else dtype, shape)
            for at, (_, dtype, shape) in enumerate(outputs)
        ]

    @property
    def recipe(self) -> str | None:
        """The recipe of the model, or of the variant that was loaded. None if it records none."""
        return self._native.recipe

    @property
    def takes_table(self) -> bool:
        """Whether the metadata says how to make the inputs from a table."""
        return self._native.takes_table

    @property
    def threads(self) -> int | None:
        """How many threads compute, or None if the runtime cannot tell."""
        return self._native.threads

    def run(
        self,
        inputs: Mapping[str, ArrayLike] | None = None,
        *,
        table: Table | None = None,
        timeout: float | None = None,
        cancel: _native.CancelToken | None = None,
    ) -> dict[str, Array]:
        """Sets inputs and runs, without the GIL. Returns new arrays, by name and in order.

        Outputs that are bound as state are left out; `input` reads their values.

        Args:
            inputs: Arrays by name, each of its input's dtype. Any other input keeps its value.
            table: Rows, their JSON or a data frame, for a model that `takes_table`.
            timeout: The seconds after which the run gives up. A wait for its turn does not count.
            cancel: A token by which another thread can stop the run.
        """
        given = inputs if type(inputs) is dict else _as_dict(inputs)
        json = None if table is None else to_json(table)
        if self._state:
            outputs = self._native.run(given, json, timeout, cancel, None, [*self._state.values()])
        else:
            outputs = self._native.run(given, json, timeout, cancel)
        if self._labelled:
            outputs = with_labels(outputs, self._labelled)
        names = self._output_names or [f"output_{index}" for index in range(len(outputs))]
        results = dict(zip(names, outputs))  # noqa: B905 (the lengths agree; checking takes time)
        return (
            {name: it for name, it in results.items() if it is not None} if self._state else results
        )

    def input(self, name: str) -> Array:
        """A copy of an input's current value, such as the state."""
        return self._native.input(name)

    def bind_state(self, output: str, input: str, initial: ArrayLike) -> None:
        """Makes `output` of each run the `input` of the next, starting from `initial`.

        A run that fails leaves all the state as it was.
        """
        position = self._position_of(output)
        self._native.bind_state(position, input, initial)
        self._state = {**self._state, input: position}

    def reset_state(self) -> None:
        """Sets all the state back to its initial values, for a new stream."""
        self._native.reset_state()

    @property
    def caches(self) -> list[tuple[str, str]]:
        """The key-value caches of a model that generates: each an output and the input it feeds."""
        return self._native.caches

    def bind_caches(self, batch: int = 1) -> None:
        """Binds each of `caches` as state and empties it. A run then appends to them in place."""
        self._native.bind_caches(_count("batch", batch))
        self._state = self._state | {fed: self._position_of(it) for it, fed in self.caches}

    @property
    def cache_length(self) -> int:
        """The number of positions in the caches, which is that of the tokens so far."""
        return self._native.cache_length()

    def truncate_caches(self, length: int) -> None:
        """Cuts the caches back to `length` positions, to reuse a prompt or take tokens back."""
        self._native.truncate_caches(_count("length", length))

    def _position_of(self, output: str) -> int:
        if output in self._output_names:
            return self._output_names.index(output)
        number = output.removeprefix("output_")
        if self._output_names or number == output or not number.isdecimal():
            known = ", ".join(self._output_names) or "output_0, output_1 and so on"
            raise NotFoundError(f"no output named {output!r}: the model has {known}")
        return int(number)

    def fork(self, *, threads: int | None = None) -> "Model":
        """Another model with its own inputs, state and threads. It shares the weights and code."""
        fork = object.__new__(type(self))
        vars(fork).update(vars(self), _native=self._native.fork(threads))
        if threads:
            fork._options = dataclasses.replace(self._options, threads=threads)
        return fork

    def __repr__(self) -> str:
        return f"dlr.Model({str(self._path)!r})"

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_native": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._load()


def _count(name: str, value: int) -> int:
    if not 0 <= value <= sys.maxsize:
        raise InvalidArgumentError(f"expected a count as `{name}`, found {value}")
    return value


def _as_dict(inputs: object) -> dict[str, ArrayLike]:
    if inputs is not None and not isinstance(inputs, Mapping):
        raise InvalidArgumentError(
            f"expected a dict from the inputs' names to arrays, found {type(inputs).__name__}"
        )
    return dict(inputs or ())


def _unique(names: list[str]) -> list[str]:
    """Makes output names distinct. Metadata may repeat a name, and a dict would lose an output."""
    unique: dict[str, None] = {}
    for index, name in enumerate(names):
        key = name
        while key in unique:
            key += f"_{index}"
        unique[key] = None
    return list(unique)


def _info(name: str, dtype: str | None, shape: list[Any] | None) -> TensorInfo:
    return TensorInfo(name, dtype, None if shape is None else tuple(shape))
