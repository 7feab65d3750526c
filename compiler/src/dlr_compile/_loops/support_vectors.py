"""Plain loops of support vector machines."""

from dlr_compile._codegen.elements import Elements, Indices
from dlr_compile._codegen.function import Function
from dlr_compile._codegen.scalar import Scalar
from dlr_compile._codegen.task import Task
from dlr_compile._ir.graph import Node
from dlr_compile._ir.operations.support_vectors import CouplePairs, DecisionValues, SupportDistances
from dlr_compile._loops.definition import ElementLoop, GridLoop, plain_loop

# libsvm's limits on coupling: the sweeps, unless there are more classes, and the residual times
# the number of classes.
_MOST_SWEEPS = 100
_TOLERANCE = 0.005
# The cost of coupling for each pair of classes, in cheap operations.
_PAIR_COST = 32


@plain_loop(SupportDistances)
def support_distances(node: Node[SupportDistances]) -> ElementLoop:
    features = node.inputs[0].shape[1]

    def element(code: Function, at: Indices, x: Elements, vectors: Elements) -> Scalar:
        def square(feature: Scalar) -> Scalar:
            difference = x[at[0], feature] - vectors[at[1], feature]
            return difference * difference

        return code.sum([features], "float32", square)

    return ElementLoop(element, cost=features)


@plain_loop(DecisionValues)
def decision_values(node: Node[DecisionValues]) -> ElementLoop:
    classes_but_one, vectors = map(int, node.inputs[1].shape)
    span_count = node.inputs[2].shape[1]

    def element(code: Function, at: Indices, *operands: Elements) -> Scalar:
        kernels, coefficients, spans, intercepts = operands
        row, machine = at

        def add_span(total: Scalar, span: Scalar) -> Scalar:
            line, start, stop = (spans[machine, span, field] for field in range(3))

            def term(number: Scalar) -> Scalar:
                weight = coefficients[line, start + number].cast("float64")
                return weight * kernels[row, start + number].cast("float64")

            return total + code.sum([stop - start], "float64", term)

        intercept = intercepts[machine].cast("float64")
        return code.fold([span_count], intercept, add_span).cast("float32")

    return ElementLoop(element, cost=1 + vectors // classes_but_one)


@plain_loop(CouplePairs)
def couple_pairs(node: Node[CouplePairs]) -> GridLoop:
    rows, classes = node.outputs[0].shape
    count = int(classes)

    def body(code: Task, at: Indices, beats: Elements, result: Elements) -> None:
        (row,) = at
        form = code.array([count, count], "float64")
        with code.loop(0, count) as own:
            squares = code.variable(0, "float64")
            with code.loop(0, count) as other, code.when(~other.equals(own)):
                loses = beats[row, other, own].cast("float64")
                form[own, other] = -loses * beats[row, own, other].cast("float64")
                squares.set(squares.get() + loses * loses)
            form[own, own] = squares.get()
        shares = _least_on_simplex(code, form, count)
        with code.loop(0, count) as own:
            result[row, own] = shares[own].cast("float32")

    return GridLoop(body, (rows,), _PAIR_COST * count * count, is_vectorised=False)


def _least_on_simplex(code: Task, form: Elements, count: int) -> Elements:
    """The shares that add up to 1 and make a quadratic form least, by coordinate descent."""
    shares = code.array([count], "float64")
    with code.loop(0, count) as own:
        shares[own] = 1 / count

    def slope(own: Scalar) -> Scalar:
        return code.sum([count], "float64", lambda other: form[own, other] * shares[other])

    value = code.variable(0, "float64")
    sweeps = code.variable(0)

    def is_unsettled() -> Scalar:
        value.set(code.sum([count], "float64", lambda own: shares[own] * slope(own)))
        residual = code.fold(
            [count],
            code.scalar(0, "float64"),
            lambda most, own: most.maximum(abs(slope(own) - value.get())),
        )
        return (residual >= _TOLERANCE / count) & (sweeps.get() < max(_MOST_SWEEPS, count))

    with code.while_true(is_unsettled):
        with code.loop(0, count) as own:
            before = slope(own)
            step = (value.get() - before) / form[own, own]
            total = step + 1
            value.set((value.get() + step * (step * form[own, own] + before * 2)) / (total * total))
            shares[own] += step
            with code.loop(0, count) as other:
                shares[other] /= total
        sweeps.set(sweeps.get() + 1)
    return shares
