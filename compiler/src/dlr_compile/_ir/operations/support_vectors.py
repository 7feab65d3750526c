"""Operations of support vector machines."""

from dataclasses import dataclass

from dlr_compile._ir.graph import Operation
from dlr_compile._ir.signature import FLOAT32, INT64, PartialShape, Signature
from dlr_compile._sizes.polynomial import Shape


@dataclass(frozen=True)
class SupportDistances(Operation):
    """The squared Euclidean distance between each row and each support vector.

    It subtracts before it multiplies. A matrix product would be faster, but loses the distance
    between near points that lie far from the origin.
    """

    signature = Signature({"x": FLOAT32, "vectors": FLOAT32}, [FLOAT32])

    def result_shape(self, *shapes: Shape) -> PartialShape:
        x, vectors = shapes
        return [x[0], vectors[0]]


@dataclass(frozen=True)
class DecisionValues(Operation):
    """For each row and each machine, an intercept plus a weighted sum of kernel values.

    `spans` is [machines, spans, 3]. A span has a row of `coefficients`, and the first support
    vector and the one past the last. The sum is in float64, since its terms mostly cancel.
    """

    signature = Signature(
        {"kernels": FLOAT32, "coefficients": FLOAT32, "spans": INT64, "intercepts": FLOAT32},
        [FLOAT32],
    )

    def result_shape(self, *shapes: Shape) -> PartialShape:
        kernels, _, spans, _ = shapes
        return [kernels[0], spans[0]]


@dataclass(frozen=True)
class CouplePairs(Operation):
    """Each class's probability, from [rows, classes, classes] of those that one beats another.

    It is the second method of Wu, Lin and Weng (2004), and stops as early as libsvm does: the
    exact solution differs from scikit-learn's in the third digit. The diagonal is not read.
    """

    signature = Signature({"beats": FLOAT32}, [FLOAT32])

    def result_shape(self, *shapes: Shape) -> PartialShape:
        return shapes[0][:2]
