"""Non-maximum suppression: choosing boxes for each image and class, and listing them."""

from dlr_compile._codegen.elements import Elements, Indices
from dlr_compile._codegen.function import Function
from dlr_compile._codegen.scalar import Scalar
from dlr_compile._ir.compute import script
from dlr_compile._ir.layout import take_range
from dlr_compile._ir.reductions import reduce
from dlr_compile._ir.symbols import read_count
from dlr_compile._ir.tensor import Tensor
from dlr_compile._sizes.functions import minimum
from dlr_compile._sizes.polynomial import Size

# The low and the high edge, along each of two axes.
_Box = list[tuple[Scalar, Scalar]]


def suppress(
    boxes: Tensor, scores: Tensor, most: Size, overlap: Tensor, score: Tensor | None
) -> Tensor:
    """An int32 row for each image and class: the number of boxes kept, then those, best first.

    A row has room for every box, and what follows the kept ones must not be read. Boxes are two
    opposite corners. One is a candidate if it scores above `score`, and is dropped if its
    intersection over union with a better one is above `overlap`. Of equals, the first is better.
    The node's attributes `overlap` and `score` are those scalars if they are constants, or `None`.
    """
    images, classes, anchors = scores.shape

    def body(code: Function, index: Indices, boxes: Elements, *tensors: Elements) -> None:
        scores, overlap, *threshold, rows = tensors
        image, kind = index
        limit = overlap[()]
        check_overlap(code, limit)

        def anchor_at(slot: Scalar) -> Scalar:
            return rows[image, kind, slot].cast("int64")

        def box_at(anchor: Scalar) -> _Box:
            pairs = [(boxes[image, anchor, i], boxes[image, anchor, i + 2]) for i in range(2)]
            return [(a.minimum(b), a.maximum(b)) for a, b in pairs]

        # The candidates lie in the row too, in their order, from `kept + 1` to before `end`.
        end = code.variable(1)
        with code.loop(0, anchors) as anchor:
            passes = scores[image, kind, anchor] > threshold[0][()] if threshold else None
            rows[image, kind, end.get()] = anchor
            end.set(end.get() + (1 if passes is None else passes.cast("int64")))
        kept = code.variable(0)
        with code.while_true(lambda: (kept.get() < most) & (kept.get() + 1 < end.get())):
            kept.set(kept.get() + 1)
            first = kept.get()
            # The best moves to the front, and each that it passes moves back by one.
            best = code.variable(first)
            highest = code.variable(scores[image, kind, anchor_at(first)])
            with code.loop(first + 1, end.get()) as slot:
                value = scores[image, kind, anchor_at(slot)]
                with code.when(value > highest.get()):
                    highest.set(value)
                    best.set(slot)
            winner = anchor_at(best.get())
            with code.loop(0, best.get() - first) as moved:
                rows[image, kind, best.get() - moved] = anchor_at(best.get() - moved - 1)
            rows[image, kind, first] = winner
            box = box_at(winner)
            stop = end.get()
            end.set(first + 1)
            with code.loop(first + 1, stop) as slot:
                anchor = anchor_at(slot)
                rows[image, kind, end.get()] = anchor
                end.set(end.get() + (~_overlaps(box, box_at(anchor), limit)).cast("int64"))
        rows[image, kind, 0] = kept.get()

    (rows,) = script(
        "suppression",
        [images, classes],
        [boxes, scores, overlap, *([] if score is None else [score])],
        [([images, classes, anchors + 1], "int32")],
        body,
        4 * anchors + 2,
        most=most,
        overlap=_number(overlap),
        score=_number(score),
    )
    return rows


def check_overlap(code: Function, limit: Scalar) -> None:
    code.check((limit >= 0) & (limit <= 1), "expected iou_threshold to be from 0 to 1")


def _number(scalar: Tensor | None) -> float | None:
    return None if scalar is None or scalar.known is None else float(scalar.known)


def _overlaps(first: _Box, second: _Box, limit: Scalar) -> Scalar:
    height, width = (
        (a[1].minimum(b[1]) - a[0].maximum(b[0])).maximum(0)
        for a, b in zip(first, second, strict=True)
    )
    areas = [(across[1] - across[0]) * (down[1] - down[0]) for down, across in (first, second)]
    shared = width * height
    # Boxes without an area give NaN, and do not overlap.
    return shared / (areas[0] + areas[1] - shared) > limit


def kept_boxes(rows: Tensor, most: Size) -> Tensor:
    """The image, the class and the box of each that `suppress` kept."""
    images, classes, room = rows.shape
    total = reduce("add", take_range(rows, 2, 0, 1).cast("int64"), range(3))
    count = read_count(total, images * classes * minimum(most, room - 1))

    def body(code: Function, _: Indices, rows: Elements, listed: Elements) -> None:
        written = code.variable(0)
        with (
            code.loops([images, classes]) as (image, kind),
            code.loop(0, rows[image, kind, 0].cast("int64")) as rank,
        ):
            for column, value in enumerate((image, kind, rows[image, kind, rank + 1])):
                listed[written.get(), column] = value
            written.set(written.get() + 1)

    return script("kept_boxes", [], [rows], [([count, 3], "int64")], body, images * classes)[0]
