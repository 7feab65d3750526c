"""Elementwise arithmetic, reductions and matrices."""

from dataclasses import dataclass, field

from dlr_compile._dtypes import INTEGERS
from dlr_compile._ir.graph import LARGEST_SIZE, Operation, ShapePreserving
from dlr_compile._ir.signature import ANY, INT64, SAME, PartialShape, Signature
from dlr_compile._sizes.polynomial import Shape, Size


@dataclass(frozen=True)
class Elementwise(Operation):
    """Applies one of `FUNCTIONS` to operands that are broadcast to the result's shape."""

    function: str
    signature = Signature({"operands": ANY}, [ANY], repeats_last=True)

    @property
    def name(self) -> str:
        return self.function


@dataclass(frozen=True)
class Cast(Elementwise, ShapePreserving):
    """Converts each element to the result's type, as C does."""

    function: str = field(default="cast", init=False)
    signature = Signature({"x": ANY}, [ANY])


@dataclass(frozen=True)
class HalfFactors(Cast):
    """Widens float16 weights, and allows the layer that reads them to multiply in float16."""


@dataclass(frozen=True)
class BitCast(ShapePreserving):
    """Reads the bits of each element as another type of the same width."""

    signature = Signature({"x": ANY}, [ANY])


@dataclass(frozen=True)
class Iota(Operation):
    """Generates the vector 0, 1, 2 and so on."""

    signature = Signature({}, [ANY])


@dataclass(frozen=True)
class RangeLength(Operation):
    """The number of elements of ONNX's `Range`. A step of 0 fails the run."""

    signature = Signature({"start": SAME, "limit": SAME, "step": SAME}, [INT64])
    # The messages of its two failures.
    ZERO_STEP = "expected a delta other than 0"
    TOO_LONG = f"expected finite bounds that are at most {LARGEST_SIZE} steps apart"


@dataclass(frozen=True)
class Reduce(Operation):
    """Combines the elements along `axes`, which stay with a size of 1."""

    # "add", "multiply", "maximum" or "minimum".
    function: str
    axes: tuple[int, ...]
    signature = Signature({"x": SAME})

    def result_shape(self, *shapes: Shape) -> PartialShape:
        return [1 if axis in self.axes else size for axis, size in enumerate(shapes[0])]


@dataclass(frozen=True)
class ArgExtreme(Operation):
    """The position of the largest or smallest element along `axis`, which keeps a size of 1."""

    axis: int
    largest: bool
    # Whether the last of several equal elements wins, and not the first.
    takes_last: bool
    signature = Signature({"x": ANY}, [INT64])

    def result_shape(self, *shapes: Shape) -> PartialShape:
        return [1 if axis == self.axis else size for axis, size in enumerate(shapes[0])]


@dataclass(frozen=True)
class Accumulate(ShapePreserving):
    """Running totals along `axis`."""

    # "add" or "multiply".
    function: str
    axis: int
    # Whether a total leaves out its own element.
    is_exclusive: bool
    is_reversed: bool
    signature = Signature({"x": SAME})


@dataclass(frozen=True)
class Matmul(Operation):
    """Matrix products. The operands have one batch shape, or the right one is a single matrix."""

    signature = Signature({"left": SAME, "right": SAME})

    def result_shape(self, *shapes: Shape) -> PartialShape:
        left, right = shapes
        return [*left[:-1], right[-1]]


@dataclass(frozen=True)
class Triangle(ShapePreserving):
    """Clears the elements of each matrix on one side of a diagonal."""

    keeps_upper: bool
    signature = Signature({"x": SAME, "diagonal": INTEGERS})


@dataclass(frozen=True)
class Eye(Operation):
    """A matrix with ones on one diagonal, counted upward from the main one."""

    diagonal: int
    signature = Signature({}, [ANY])


@dataclass(frozen=True)
class Determinant(Operation):
    """The determinant of each square matrix of `side` rows."""

    side: Size
    signature = Signature({"x": SAME})

    def result_shape(self, *shapes: Shape) -> PartialShape:
        return shapes[0][:-2]
