"""Constant quantised weights, and their packing for the fastest instruction that is exact."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dlr_compile._codegen.pointer import Pointer
from dlr_compile._codegen.scalar import Index
from dlr_compile._codegen.target import Feature, Target
from dlr_compile._kernels.integer import dots
from dlr_compile._kernels.integer.dots import Dot
from dlr_compile._kernels.integer.matrix_dot import SMMLA
from dlr_compile._kernels.product.microkernel import Accumulators, Panel
from dlr_compile._plan.kernel import Kernel

# The largest sum of weight magnitudes whose product with any uint8 fits int16.
_LARGEST_WEIGHT_SUM = 128
# The share of overflow steps at which the next instruction is as fast, by `Dot.together`.
_MOST_OVERFLOW = {2: 0.15, 1: 0.25}


@dataclass(frozen=True)
class QuantisedWeights:
    # int8 [groups, depth, columns]
    values: NDArray[Any]
    # int32 [groups, columns], unless they could be subtracted from the values beforehand.
    zero_points: NDArray[Any] | None

    @staticmethod
    def of(values: NDArray[Any], zero_points: NDArray[Any]) -> QuantisedWeights:
        """Converts weights of either signedness."""
        differences = values.astype("int16") - zero_points[:, None]
        if differences.min() >= -128 and differences.max() <= 127:
            return QuantisedWeights(differences.astype("int8"), None)
        shift = 128 if values.dtype == "uint8" else 0
        signed = (values.astype("int16") - shift).astype("int8")
        return QuantisedWeights(signed, zero_points.astype("int32") - shift)

    @property
    def columns(self) -> int:
        return int(self.values.shape[2])


@dataclass(frozen=True)
class OverflowSteps:
    """Extra steps of the microkernel, for the weights that would overflow a sum of 16 bits."""

    # The first step of each panel, and then the number of steps.
    starts: NDArray[Any]
    # For each step, the position of its terms in a row, and its weights as [columns, terms].
    positions: NDArray[Any]
    weights: NDArray[Any]

    def add_to(
        self, kernel: Kernel, dot: Dot, sums: Accumulators, rows: Sequence[Pointer], panel: Index
    ) -> None:
        single = replace(dot, together=1)
        starts = kernel.table(self.starts) + panel
        with kernel.loop(starts.get(), (starts + 1).get()) as step:
            position = (kernel.table(self.positions) + step).get().cast("int64")
            weights = kernel.table(self.weights) + step * self.weights[0].size
            terms = [row + position for row in rows]
            single.step(kernel, sums, terms, 1, Panel(weights, dot.columns, dot.columns), dot.terms)


@dataclass(frozen=True)
class PackedWeights:
    dot: Dot
    # The result of `dot.pack`.
    panels: NDArray[Any]
    overflow: OverflowSteps | None = None

    @staticmethod
    def of(target: Target, matrices: NDArray[Any], dot: Dot) -> PackedWeights:
        """Packs int8 [matrices, depth, columns], for a tile that suits so many columns."""
        dot = dot.narrowed_to(matrices.shape[2])
        return PackedWeights(dot, dot.pack(target, matrices))

    @staticmethod
    def fastest(target: Target, matrices: NDArray[Any]) -> PackedWeights:
        if dot := exact_for_bytes(target):
            return PackedWeights.of(target, matrices, dot)
        if dot := dots.for_symmetric_bytes(target):
            paired = PackedWeights.of(target, matrices, dot)
            by_step = paired.panels.reshape(-1, dot.together, paired.dot.columns * dot.terms)
            if not (by_step == -128).all(axis=1).any():
                return paired
        for together in _MOST_OVERFLOW:
            dot = dots.for_small_bytes(target, together)
            if dot and (packed := _without_overflow(PackedWeights.of(target, matrices, dot))):
                return packed
        return PackedWeights.of(target, matrices, dots.for_int16(target))

    @property
    def depth(self) -> int:
        """The number of terms in a panel, with its padding."""
        return int(self.panels.shape[2])


def exact_for_bytes(target: Target) -> Dot | None:
    """The fastest microkernel that is exact for all bytes, if the target has one."""
    return SMMLA if target.has(Feature.I8MM) else dots.for_bytes(target)


def _without_overflow(packed: PackedWeights) -> PackedWeights | None:
    """Moves half of each sum that could overflow to an extra step, unless too many need one."""
    dot = packed.dot
    values = packed.panels.reshape(-1, packed.depth // dot.terms, dot.columns, dot.terms)
    pairs = values[..., 0::2].astype("int16") + values[..., 1::2]
    overflows = np.abs(pairs) > _LARGEST_WEIGHT_SUM
    if dot.together == 2:
        if overflows.any():
            return None
        for parts in (np.maximum(values, 0), np.minimum(values, 0)):
            pairs = parts[..., 0::2].astype("int16") + parts[..., 1::2]
            overflows[:, 1::2] |= np.abs(pairs[:, 0::2] + pairs[:, 1::2]) > _LARGEST_WEIGHT_SUM
        moved = np.where(overflows.repeat(2, axis=-1), values, 0)
    else:
        moved = np.zeros_like(values)
        moved[..., 1::2] = np.where(overflows, values[..., 1::2], 0)
    is_needed = overflows.any(axis=(2, 3))
    if is_needed.mean() > _MOST_OVERFLOW[dot.together]:
        return None
    # Layers of one shape share a kernel only if their tables have one size.
    count = int(is_needed.sum())
    spare = 2 ** max(count, is_needed.size // 128).bit_length() - count
    overflow = OverflowSteps(
        starts=np.cumsum([0, *is_needed.sum(axis=1)], dtype="int64"),
        positions=np.pad((is_needed.nonzero()[1] * dot.terms).astype("int32"), (0, spare)),
        weights=np.pad(moved[is_needed], [(0, spare), (0, 0), (0, 0)]),
    )
    return PackedWeights(dot, (values - moved).reshape(packed.panels.shape), overflow)
