"""Any formula over strided tensors: copies, activations, softmax, layer normalisation."""

from math import prod

from dlr_compile._schedules.codegen.kernel import Kernel
from dlr_compile._schedules.codegen.values import Index, Integer, Vector
from dlr_compile._schedules.codegen.vector_math import across_lanes
from dlr_compile._schedules.cpu import L1_FLOATS, LANES, ceil_div
from dlr_compile._schedules.formula import REDUCTIONS, TRANSCENDENTAL, Term, element_of
from dlr_compile._schedules.view import Shape, View
from dlr_compile._tvm import relay

# Independent partial results, to hide the latency of an addition.
REDUCTION_CHAINS = 4


def contiguous(view: View) -> View:
    return view if view.is_contiguous else copied(view)


def copied(view: View) -> View:
    if view.is_constant:
        return View.of_array(view.array())
    return evaluate_rows(element_of(view), view.shape)


def reshaped(view: View, shape: Shape) -> View:
    """`view` in a new shape, copied only if strides cannot express that."""
    return view.reshaped(shape) or reshaped(copied(view), shape)


def as_expression(view: View) -> relay.Expr:
    """The view as a tensor of its own, for an operator that TVM schedules."""
    if not view.is_plain:
        view = copied(view)
    return view.base if view.shape == view.base_shape else relay.reshape(view.base, view.shape)


def offset_of(position: Index, shape: Shape, strides: Shape) -> Index:
    """Where the element with this row-major position lies."""
    offset: Index = 0
    for axis in reversed(range(len(shape))):
        offset = offset + (position % shape[axis] if axis else position) * strides[axis]
        position = position // shape[axis]
    return offset


def evaluate_rows(formula: Term, shape: Shape) -> View:
    """Compute `formula`, whose views all have `shape`, into a contiguous tensor."""
    reduces = formula.uses(REDUCTIONS)
    loops = shape if reduces else _longest_rows(formula, shape)
    formula = formula.with_views(lambda view: reshaped(view, loops))
    kernel = Kernel()
    rows = prod(loops[:-1])
    width = loops[-1]
    piece = width if reduces else _piece_of_row(formula, width)
    # Pieces outermost: the next row of a transpose then finds its cache lines still loaded.
    row = _Row(kernel, kernel.task % rows, width)
    for term in formula.walk():
        if term.operation in REDUCTIONS:
            row.reduce(term)
    pieces = kernel.task // rows
    if width >= piece:
        with kernel.when(pieces < width // piece):
            row.write(formula, pieces * piece, piece)
    if width % piece:
        with kernel.when(pieces.equals(width // piece)):
            row.write(formula, width - width % piece, width % piece)
    name = "reduce_rows" if reduces else "copy" if formula.view else "elementwise"
    work = prod(shape) * (2 if reduces or formula.uses(TRANSCENDENTAL) else 1) // 2
    return kernel.finish(name, shape, rows * ceil_div(width, piece), work)


def _longest_rows(formula: Term, shape: Shape) -> Shape:
    """`shape` with as many trailing axes merged as every view allows."""
    views = formula.views()
    candidates = ((*shape[:axis], prod(shape[axis:])) for axis in range(len(shape) + 1))
    return next(loops for loops in candidates if all(view.reshaped(loops) for view in views))


def _piece_of_row(formula: Term, width: int) -> int:
    gathers = any(abs(view.strides[-1]) > 1 for view in formula.views())
    return min(width, 8 * LANES if gathers else L1_FLOATS // 4)


class _Row:
    def __init__(self, kernel: Kernel, index: Integer, width: int) -> None:
        self._kernel = kernel
        self._index = index
        self._width = width
        self._reduced: dict[Term, Vector] = {}

    def _evaluate(self, term: Term, column: Index, lanes: int) -> Vector:
        def load(view: View) -> Vector:
            row = offset_of(self._index, view.shape[:-1], view.strides[:-1])
            step = view.strides[-1]
            return (self._kernel.read(view) + row + column * step).load(lanes, step)

        return term.evaluate(self._kernel, load, dict(self._reduced))

    def reduce(self, reduction: Term) -> None:
        kernel = self._kernel
        combine, neutral = REDUCTIONS[reduction.operation]
        chains = min(REDUCTION_CHAINS, ceil_div(self._width, LANES))
        partials = [kernel.vector_variable(kernel.splat(neutral)) for _ in range(chains)]
        for start, length in kernel.chunks(self._width, chains * LANES):
            for partial, skipped in zip(partials, range(0, length, LANES), strict=False):
                lanes = min(LANES, length - skipped)
                values = self._evaluate(reduction.arguments[0], start + skipped, lanes)
                partial.store(combine(partial.load(), values.first_lanes(lanes, neutral)))
        total = partials[0].load()
        for partial in partials[1:]:
            total = combine(total, partial.load())
        self._reduced[reduction] = across_lanes(total, combine)

    def write(self, formula: Term, start: Index, length: int) -> None:
        output = self._kernel.output + self._index * self._width
        for skipped, lanes in self._kernel.chunks(length, LANES):
            column = start + skipped
            (output + column).store(self._evaluate(formula, column, lanes), lanes)
