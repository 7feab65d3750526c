"""The model class of Amazon's package."""

import contextlib
import logging
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from dlr._arrays import Array, dtype_named, plain
from dlr._loading import Options, load, verify_from_environment
from dlr._tables import to_json, with_labels
from dlr.dlr_model import DLRError
from dlr.errors import Error
from dlr.metadata import VERSION

_DEVICES = {"cpu": "cpu", "gpu": "cuda:{}", "opencl": "opencl:{}"}
_JSON = "json"
_FLOAT32 = np.dtype(np.float32)
_LOGGER = logging.getLogger("dlr")


class IDLRModel:
    """The methods of every model of Amazon's package, for a script's own classes to inherit."""

    def get_input_names(self) -> list[str]:
        raise NotImplementedError

    def get_input(self, name: str, shape: Sequence[int] | Array | None = None) -> Array:
        raise NotImplementedError

    def get_output_names(self) -> list[str]:
        raise NotImplementedError

    def get_version(self) -> str:
        raise NotImplementedError

    def run(self, input_values: Array | np.generic | dict[str, Any]) -> list[Array]:
        raise NotImplementedError


class DLRModel(IDLRModel):
    """A model that behaves as those of Amazon's `dlr` do.

    A `libdlr.so` in the model's folder is never used, whatever `use_default_dlr` says. The
    variable DLR_VENDOR_LIBRARY names one for GPU models, Treelite models and those that need it,
    and DLR_ISOLATED=1 runs each model in a worker process. DLR_VERIFY=0 loads a model that
    differs from its manifest.
    """

    neo_logger = _LOGGER

    def __init__(
        self,
        model_path: str | os.PathLike[str],
        dev_type: str | None = None,
        dev_id: int | None = None,
        error_log_file: str | os.PathLike[str] | None = None,
        use_default_dlr: bool = False,
    ) -> None:
        self._log_file = error_log_file
        try:
            path = Path(model_path).absolute()
            if not path.exists():
                raise ValueError(f"model_path {model_path} doesn't exist")
            # A number with no kind means the CPU, as in DLR, so it is never the wrong GPU.
            kind = "cpu" if dev_type is None and dev_id else dev_type
            device = None if kind is None else _DEVICES[kind].format(dev_id or 0)
            self._source = (path, Options(device=device, verify=verify_from_environment()))
            self._native = native = load(*self._source)
        except Exception as error:
            self._fail("loading the model", error)

        self._weights = set(native.weights)
        self._replaced_weights: set[str] = set()
        self._labelled = native.labelled
        self._takes_table = native.needs_table
        self._shapes_given: dict[str, tuple[int, ...]] = {}
        inputs = [("input", _JSON, None)] if self._takes_table else native.inputs
        self._input_names = [name for name, _, _ in inputs]
        self._input_dtypes = [dtype for _, dtype, _ in inputs]
        self._vectors = {name for name, _, shape in native.inputs if len(shape or ()) == 1}
        # Each input's dtype, and the shape to reshape it to, if any. DLR checks only the number of
        # elements of a graph's inputs, and has scripts give a scalar as [1].
        self._forms = {
            name: (
                dtype_named(dtype) if dtype else None,
                tuple(shape)
                if shape is not None and (native.kind == "graph" or not shape)
                else None,
            )
            for name, dtype, shape in native.inputs
        }

    def run(self, input_values: Array | np.generic | dict[str, Any]) -> list[Array]:
        """Runs on one array, which is the first input, or on a dict from names to arrays.

        An input that is left out keeps its value. A float32 input converts what it is given.
        """
        try:
            if isinstance(input_values, np.ndarray | np.generic):
                input_values = dict.fromkeys(self._input_names[:1], input_values)
            elif not isinstance(input_values, dict):
                raise ValueError(
                    f"expected an array or a dict, found {type(input_values).__name__}"
                )
            inputs = {}
            table = None
            weights = []
            for name, value in input_values.items():
                if name in self._weights:
                    weights.append((name, self._convert_weight(name, value)))
                elif self._takes_table and name == "input":
                    table = to_json(value)
                else:
                    inputs[name] = self._convert(name, value)
            outputs = self._native.run(inputs, table, None, None, weights or None)
            return with_labels(outputs, self._labelled) if self._labelled else outputs
        except Exception as error:
            self._fail("running the model", error)

    def get_input(self, name: str, shape: Sequence[int] | Array | None = None) -> Array:
        """A copy of an input or a weight, in `shape` or else as it was last given."""
        try:
            if name not in self._weights and (self._takes_table or name not in self._forms):
                raise ValueError(f"{name} is not the name of an input that can be read")
            if shape is None and name not in self._shapes_given:
                raise ValueError(f"input {name} has never been set, so its shape must be given")
            read = self._native.weight if name in self._weights else self._native.input
            array = read(name)
            if shape is not None:
                return array.reshape(shape)
            given = self._shapes_given[name]
            # The recorded shape may be that of a value which the model then refused.
            return array.reshape(given) if array.size == np.prod(given) else array
        except Exception as error:
            self._fail("reading an input", error)

    def get_input_names(self) -> list[str]:
        """The names of the inputs, without the weights."""
        return list(self._input_names)

    def get_output_names(self) -> list[str]:
        """The names that the metadata gives the outputs, or none."""
        names = [name for name, _, _ in self._native.outputs or ()]
        is_named = self._native.has_attribute(f"Model.Outputs.{len(names) - 1}.name")
        return names if is_named else []

    def get_input_dtypes(self) -> list[str]:
        """Names such as `float32`, or `json` for a table."""
        return self._all_known(self._input_dtypes)

    def get_output_dtypes(self) -> list[str]:
        """Names such as `float32`, or `json` for labels."""
        outputs = self._native.outputs
        dtypes = [None] if outputs is None else [dtype for _, dtype, _ in outputs]
        return self._all_known(
            [_JSON if at in self._labelled else it for at, it in enumerate(dtypes)]
        )

    def get_input_name(self, index: int) -> str:
        return self._item(self.get_input_names(), index, "inputs")

    def get_output_name(self, index: int) -> str:
        return self._item(self.get_output_names(), index, "named outputs")

    def get_input_dtype(self, index: int) -> str:
        return self._item(self.get_input_dtypes(), index, "inputs")

    def get_output_dtype(self, index: int) -> str:
        return self._item(self.get_output_dtypes(), index, "outputs")

    def has_metadata(self) -> bool:
        return self._native.has_metadata

    def get_version(self) -> str:
        """The release of DLR whose API this is."""
        return VERSION

    def __getstate__(self) -> dict[str, Any]:
        """The model is loaded again, and keeps the weights that were replaced."""
        weights = {name: self._native.weight(name) for name in self._replaced_weights}
        return {**vars(self), "_native": weights}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _native=load(*state["_source"]))
        self._replaced_weights = set(state["_native"])
        self._shapes_given = {name: self._shapes_given[name] for name in self._replaced_weights}
        for name, array in state["_native"].items():
            self._native.set_weight(name, array)

    def _convert(self, name: str, value: ArrayLike) -> Array:
        if self._takes_table or name not in self._forms:
            raise ValueError(f"{name} is not a valid input name: the model has {self._input_names}")
        array = self._fit(name, value, *self._forms[name])
        return array.reshape(1) if array.ndim == 0 and name in self._vectors else array

    def _convert_weight(self, name: str, value: ArrayLike) -> Array:
        old = self._native.weight(name)
        array = plain(name, self._fit(name, value, old.dtype, old.shape), None)
        self._replaced_weights.add(name)
        return array

    def _fit(
        self,
        name: str,
        value: ArrayLike,
        dtype: np.dtype[Any] | None,
        shape: tuple[Any, ...] | None,
    ) -> Array:
        array = np.asarray(value, _FLOAT32 if dtype == _FLOAT32 else None)
        if array.dtype is not dtype and dtype is not None and array.dtype.name != dtype.name:
            raise ValueError(
                f"input data with name {name} should have dtype {dtype.name} "
                f"but {array.dtype.name} is provided"
            )
        given = array.shape
        if shape is not None and given != shape:
            if array.size != np.prod(shape):
                raise DLRError(f"input {name!r}: expected the elements of {shape}, found {given}")
            if _is_transposed(given, shape):
                raise DLRError(
                    f"input {name!r}: expected shape {shape}, found {given}, "
                    "which has those axes in another order; transpose the array"
                )
            array = array.reshape(shape)
        self._shapes_given[name] = given
        return array

    def _item(self, items: list[str], index: int, what: str) -> str:
        if not 0 <= index < len(items):
            problem = f"there is no index {index} among the model's {len(items)} {what}"
            self._fail("looking up an index", IndexError(problem))
        return items[index]

    def _all_known(self, dtypes: Sequence[str | None]) -> list[str]:
        if None in dtypes:
            self._fail(
                "looking up dtypes", DLRError("the model has no metadata that declares them")
            )
        return [str(dtype) for dtype in dtypes]

    def _fail(self, doing: str, error: Exception) -> NoReturn:
        """Logs the failure, as DLR does, and raises it."""
        _LOGGER.error("error in %s: %s", doing, error, exc_info=error)
        if self._log_file is not None:
            # A file that cannot be written must not hide the failure.
            with contextlib.suppress(OSError):
                handler = logging.FileHandler(self._log_file, encoding="utf-8")
                handler.setFormatter(logging.Formatter("%(asctime)s ERROR %(message)s"))
                handler.handle(logging.makeLogRecord({"msg": f"error in {doing}: {error}"}))
                handler.close()
        if isinstance(error, Error):
            raise DLRError(str(error)) from error
        raise error


def _is_transposed(given: tuple[int, ...], declared: tuple[int, ...]) -> bool:
    """Whether `given` has the declared axes in another order, as NHWC has for an NCHW input."""
    found, expected = ([size for size in shape if size != 1] for shape in (given, declared))
    # Two axes in a shape of another rank are taken for a mere count of the elements, as in DLR.
    is_suspect = found != expected and (len(given) == len(declared) or len(found) > 2)
    return is_suspect and sorted(found) == sorted(expected)
