"""The random choices of one trial.

A generator runs several times with the same `form` stream, which decides all that is in the model,
and another `data` stream each time, which decides the open sizes and the inputs' values.
"""

import random

import numpy as np
from onnx import helper

from compiler.tests.harness import make_model
from dlr_compile._operators.table import NEWEST_OPSETS

FLOATS = ("float32", "float32", "float64", "float16")
INTEGERS = ("int64", "int32", "int8", "uint8", "int16", "uint32", "uint64")
NUMBERS = (*FLOATS, "int64", "int32", "uint8", "int8")
ANY = (*NUMBERS, "bool")
NEWEST_OPSET = NEWEST_OPSETS[""]

# By name: functions that take a `Draw`, and add nodes to it.
GENERATORS = {}


def generator(function):
    GENERATORS[function.__name__] = function
    return function


class Open(int):
    """A size that the model leaves open, under `name`."""

    name: str


class Draw:
    def __init__(self, seed, run):
        self.form = random.Random(seed)
        self.data = np.random.default_rng([self.form.getrandbits(32), run])
        self.opset = self.form.randint(7, NEWEST_OPSET)
        self.inputs = {}
        self.nodes = []
        # `rtol` and `atol`, where the usual ones do not suit.
        self.margins = {}
        # The first run has inputs that the model should take, since its constants stay.
        self._oddness = 0.12 if run else 0
        self._openness = self.form.choice([0, 0.5, 1, 1])
        self._names = 0
        self._weights = {}
        self._shapes = {}
        self._versions = {}

    def since(self, opset):
        if self.opset < opset:
            self.opset = self.form.randint(opset, NEWEST_OPSET)

    def pick(self, *options):
        return self.form.choice(options)

    def flag(self):
        return self.form.randint(0, 1)

    def maybe(self, value):
        """An attribute or an input that may be left out."""
        return self.pick(value, None)

    def axis(self, rank):
        return self.form.randrange(-rank if self.opset >= 11 else 0, rank)

    def axes(self, rank, least=0):
        chosen = self.form.sample(range(rank), self.form.randint(least, rank))
        return [axis - rank * self.flag() * (self.opset >= 11) for axis in chosen]

    def is_odd(self):
        return self.data.random() < self._oddness

    def number(self, low, high):
        """From the data stream, with both ends."""
        return int(self.data.integers(low, max(low, high) + 1))

    def numbers(self, count, low, high):
        """From the form stream."""
        return [self.form.randint(low, high) for _ in range(count)]

    def size(self, least=1, most=None):
        most = most or least + 5
        if self.form.random() >= self._openness:
            return self.form.randint(least, most)
        return self._open(self.number(0, least) if self.is_odd() else self.number(least, most))

    def like(self, size):
        """A size that should be equal, but which the model may not know to be."""
        if self.form.random() >= self._openness / 2:
            return size
        return self._open(self.number(0, 4) if self.is_odd() else size)

    def sum(self, *sizes):
        """An open size, whose relation to the others the model does not know."""
        return self._open(sum(sizes))

    def derived(self, value, *sizes):
        """A size that is open if any of those that it follows from is."""
        return self._open(value) if any(map(self.is_open, sizes)) else value

    @staticmethod
    def is_open(size):
        return isinstance(size, Open)

    def _open(self, value):
        size = Open(value)
        size.name = self.name("n")
        return size

    def shape(self, least=0, most=4):
        return [self.size() for _ in range(self.form.randint(least, most))]

    def broadcasting(self, shape):
        kept = shape[self.form.randint(0, len(shape)) * self.flag() :]
        return [self.pick(1, size, self.like(size)) for size in kept]

    def values(self, shape, dtype):
        """Few enough different ones for ties and zeros, and exact in every type."""
        low = 0 if dtype.startswith("u") or dtype == "bool" else -6
        whole = self.data.integers(low, 2 if dtype == "bool" else 7, shape)
        return np.asarray(whole / 4 if "float" in dtype else whole).astype(dtype)

    def indexes(self, shape, length, dtype="int64"):
        found = self.data.integers(-length * (self.opset >= 11), max(length, 1), shape)
        found = np.asarray(found, dtype)
        if found.size and self.is_odd():
            limits = np.iinfo(dtype)
            wild = [length, -length - 1, limits.max, limits.min]
            found.flat[self.number(0, found.size - 1)] = wild[self.number(0, 3)]
        return found

    def tensor(self, shape, dtype="float32", values=None):
        name = self.name("x")
        self.inputs[name] = self.values(shape, dtype) if values is None else values
        self._shapes[name] = [getattr(size, "name", size) for size in shape]
        return name

    def constant(self, values, dtype="int64"):
        name = self.name("w")
        self._weights[name] = np.asarray(values, dtype)
        return name

    def weight(self, *shape):
        return self.constant(self.values(shape, "float32") / 2, "float32")

    def reals(self, shape, low=-1, high=1):
        return self.tensor(shape, values=self.data.uniform(low, high, shape).astype("float32"))

    def real_weight(self, shape, low=-1, high=1):
        return self.constant(self.data.uniform(low, high, shape), "float32")

    def spoilt(self, name, has_nan=True):
        """In some runs, a few elements of this input are as odd as its type allows."""
        values = self.inputs[name]
        if values.size and self._oddness and self.number(0, 1):
            if "float" in values.dtype.name:
                odd = [np.inf, -np.inf, -0.0, 100, -100, 6e4, -6e4, *[np.nan] * has_nan]
            else:
                odd = [np.iinfo(values.dtype).min, np.iinfo(values.dtype).max]
            for _ in range(3):
                values.flat[self.number(0, values.size - 1)] = odd[self.number(0, len(odd) - 1)]
        return name

    def argument(self, values, dtype="int64"):
        """A constant, or an input."""
        values = np.asarray(values, dtype)
        if self.flag():
            return self.constant(values, dtype)
        return self.tensor(values.shape, values=values)

    def node(self, operator, *inputs, outputs=1, **attributes):
        """`operator` may have a domain and its version, as in `ai.onnx.ml:3.Scaler`."""
        prefix, _, name = operator.rpartition(".")
        domain, _, version = prefix.partition(":")
        if version:
            self._versions[domain] = int(version)
        given = [it or "" for it in inputs]
        while given and not given[-1]:
            given.pop()
        names = [self.name("y") for _ in range(outputs)]
        set_only = {key: it for key, it in attributes.items() if it is not None and it != []}
        self.nodes.append(helper.make_node(name, given, names, domain=domain, **set_only))
        return names[0] if outputs == 1 else names

    def model(self):
        model = make_model(self.nodes, self.inputs, self._weights, self._shapes, self.opset)
        for entry in model.opset_import:
            entry.version = self._versions.get(entry.domain, entry.version)
        return model

    def name(self, prefix):
        self._names += 1
        return f"{prefix}{self._names}"
