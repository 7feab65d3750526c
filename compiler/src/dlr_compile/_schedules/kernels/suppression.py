"""Non-maximum suppression for every class, without sorting.

Only boxes above the score threshold become candidates. Each round keeps the best one (the
first of equals, as a stable sort would) and strikes out those that overlap it.
"""

from dataclasses import dataclass
from math import prod

from dlr_compile._schedules.codegen.kernel import Kernel
from dlr_compile._schedules.codegen.values import Integer, Mask, Pointer, Vector
from dlr_compile._schedules.codegen.vector_math import across_lanes
from dlr_compile._schedules.cpu import LANES
from dlr_compile._schedules.view import View

# Candidates score above a threshold that is not negative.
STRUCK_OUT = -1.0


@dataclass(frozen=True)
class Limits:
    boxes_per_class: int
    overlap: float
    score: float


def suppress(boxes: View, scores: View, limits: Limits) -> tuple[View, View]:
    """The (image, class, box) rows that are kept, and their number. Inputs are contiguous."""
    kept = _select(boxes, scores, limits)
    return _indices(kept, scores), _count(kept)


def _select(boxes: View, scores: View, limits: Limits) -> View:
    """A row for each image and class: the number of boxes kept, then their indices."""
    images, classes, anchors = scores.shape
    most = min(limits.boxes_per_class, anchors)
    kernel = Kernel()
    candidates = _Candidates(kernel, anchors)
    candidates.collect(
        kernel.read(boxes) + kernel.task // classes * (anchors * 4),
        kernel.read(scores) + kernel.task * anchors,
        limits.score,
    )
    row = kernel.output.cast("int32") + kernel.task * (most + 1)
    kept = kernel.integer_variable(0)
    best = kernel.vector_variable(candidates.best_score())
    with kernel.while_true(
        lambda: (kept.load_integer() < most) & best.load().compare("ogt", STRUCK_OUT).any()
    ):
        winner = candidates.find(best.load())
        kept.store_integer(kept.load_integer() + 1)
        (row + kept.load_integer()).store_integer((candidates.anchors + winner).load_integer())
        candidates.strike_out(winner, limits.overlap)
        best.store(candidates.best_score())
    row.store_integer(kept.load_integer())
    shape = (images * classes, most + 1)
    return kernel.finish("nms_select", shape, shape[0], prod(scores.shape) // LANES, "int32")


class _Candidates:
    """One array for each field, so that eight candidates are compared at once."""

    def __init__(self, kernel: Kernel, capacity: int) -> None:
        self._kernel = kernel
        self._capacity = capacity
        self._scores = kernel.scratch(capacity + LANES)
        self._edges = [kernel.scratch(capacity + LANES) for _ in range(4)]
        self._count = kernel.integer_variable(0)
        self.anchors = kernel.scratch(capacity).cast("int32")

    def collect(self, boxes: Pointer, scores: Pointer, threshold: float) -> None:
        kernel = self._kernel
        for start, lanes in kernel.chunks(self._capacity, LANES):
            some_pass = (scores + start).load(lanes).compare("ogt", threshold).any()
            with kernel.when(some_pass), kernel.loop(start, start + lanes) as anchor:
                score = (scores + anchor).broadcast()
                with kernel.when(score.compare("ogt", threshold).any()):
                    self._append(anchor, score, boxes + anchor * 4)
        for field in (self._scores, *self._edges):
            (field + self._count.load_integer()).store(kernel.splat(STRUCK_OUT))

    def _append(self, anchor: Integer, score: Vector, box: Pointer) -> None:
        slot = self._count.load_integer()
        x1, y1, x2, y2 = ((box + i).broadcast() for i in range(4))
        values = (score, x1.minimum(x2), y1.minimum(y2), x1.maximum(x2), y1.maximum(y2))
        for field, value in zip((self._scores, *self._edges), values, strict=True):
            (field + slot).store(value, 1)
        (self.anchors + slot).store_integer(anchor)
        self._count.store_integer(slot + 1)

    def best_score(self) -> Vector:
        best = self._kernel.vector_variable(self._kernel.splat(STRUCK_OUT))
        with self._kernel.loop(0, self._count.load_integer(), LANES) as start:
            best.store(best.load().maximum((self._scores + start).load()))
        return across_lanes(best.load(), Vector.maximum)

    def find(self, score: Vector) -> Integer:
        """The first candidate with a score that is known to occur."""
        start = self._kernel.integer_variable(0)

        def matches() -> Mask:
            return (self._scores + start.load_integer()).load().compare("oeq", score)

        with self._kernel.while_true(lambda: ~matches().any()):
            start.store_integer(start.load_integer() + LANES)
        return start.load_integer() + matches().first()

    def strike_out(self, winner: Integer, threshold: float) -> None:
        kernel = self._kernel
        struck_out = kernel.splat(STRUCK_OUT)
        (self._scores + winner).store(struck_out, 1)
        box = [(edge + winner).broadcast() for edge in self._edges]
        with kernel.loop(0, self._count.load_integer(), LANES) as start:
            overlap = _overlap(box, [(edge + start).load() for edge in self._edges])
            scores = self._scores + start
            scores.store(overlap.compare("oge", threshold).choose(struck_out, scores.load()))


def _overlap(first: list[Vector], second: list[Vector]) -> Vector:
    """Intersection over union of boxes given as left, top, right, bottom."""
    zero = first[0].code.splat(0.0)
    width, height = (
        zero.maximum(first[i + 2].minimum(second[i + 2]) - first[i].maximum(second[i]))
        for i in range(2)
    )
    areas = [(box[2] - box[0]) * (box[3] - box[1]) for box in (first, second)]
    shared = width * height
    union = areas[0] + areas[1] - shared
    return union.compare("ole", 0.0).choose(zero, shared / union)


def _indices(kept: View, scores: View) -> View:
    kernel = Kernel()
    classes = scores.shape[1]
    written = kernel.integer_variable(0)
    with kernel.loop(0, kept.shape[0]) as index:
        row = kernel.read(kept) + index * kept.shape[1]
        with kernel.loop(0, row.load_integer()) as rank:
            target = kernel.output.cast("int64") + written.load_integer() * 3
            fields = (index // classes, index % classes, (row + rank + 1).load_integer())
            for position, field in enumerate(fields):
                (target + position).store_integer(field)
            written.store_integer(written.load_integer() + 1)
    return kernel.finish("nms_indices", (prod(scores.shape), 3), 1, dtype="int64")


def _count(kept: View) -> View:
    kernel = Kernel()
    total = kernel.integer_variable(0)
    with kernel.loop(0, kept.shape[0]) as index:
        count = (kernel.read(kept) + index * kept.shape[1]).load_integer()
        total.store_integer(total.load_integer() + count)
    kernel.output.cast("int64").store_integer(total.load_integer())
    return kernel.finish("nms_count", (1,), 1, dtype="int64")
