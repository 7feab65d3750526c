"""Writes a model in its recipe's precision, less the layers that would cost too much accuracy.

The error is measured against the same graph in float32, so it is that of the precision alone. The
check compares with onnxruntime afterwards.
"""

from collections.abc import Callable, Collection, Hashable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from pathlib import Path

import numpy as np

from dlr_compile._check import accuracy, tolerance
from dlr_compile._check.accuracy import Deviation, percentage
from dlr_compile._check.build import Build, built_for_this_machine, loaded
from dlr_compile._check.check import Samples
from dlr_compile._check.launcher import is_emulated
from dlr_compile._check.parts import Parts
from dlr_compile._check.runner import InputError
from dlr_compile._check.trials import MadeUpSamples
from dlr_compile._export.model import Written, write_model
from dlr_compile._formats.cases import Array
from dlr_compile._ir.graph import Node
from dlr_compile._onnx.convert import Network
from dlr_compile._onnx.reference import Reference
from dlr_compile._onnx.source import Source
from dlr_compile._passes import fp16, int4, int8
from dlr_compile._passes.layers import Narrowing
from dlr_compile._passes.selection import select
from dlr_compile._passes.table import Stages, run_passes
from dlr_compile._pipeline.calibration import calibrate, failures_reported, require_alike_ranges
from dlr_compile._pipeline.input_guards import Guards, guarded, guards_for
from dlr_compile._progress import say, step, warn
from dlr_compile._recipes.recipe import Precision, Recipe
from dlr_compile._recipes.this_machine import missing_features
from dlr_compile._request import Executor

# The share of the documented bound that a measured error may reach. The rest is for onnxruntime's
# rounding and, where the model cannot run here, for that of the device's kernels.
_USABLE = 0.99
_USABLE_FOR_A_DEVICE = 0.9
# The search runs other kernels than the final model. If that model then misses the limit, the
# search is repeated with the next of these shares of it.
_SHARES_OF_LIMIT = (0.97, 0.8, 0.5)


@dataclass(frozen=True)
class Accuracy:
    # The largest `Deviation.error` on any sample. `None` if there was no sample.
    error: float | None
    # The layers that were left in float32.
    float_layers: Sequence[str]


@dataclass(frozen=True)
class Compiled:
    stages: Stages
    written: Written
    # The recipe's precision, or `FP32` if no layer could be narrowed.
    precision: Precision
    # The measured accuracy, or `None` for an fp32 recipe.
    accuracy: Accuracy | None = None


@dataclass(frozen=True)
class _Preparation:
    """What a narrow precision needs, whichever back end it is for."""

    narrowing: Narrowing
    # Every layer of a kind that can be narrowed, also those that `narrowing` leaves out as unsafe.
    all_layers: Sequence[Node]
    guards: Guards
    # The samples that the error is measured on, and their outputs in float32.
    samples: Samples
    outputs: Samples


class ModelWriter:
    """Writes one network with any number of recipes, and does once what they have in common."""

    def __init__(
        self,
        network: Network,
        source: Source,
        executor: Executor,
        calibration: Samples,
        given: Samples,
    ) -> None:
        self._network = network
        self._source = source
        self._executor = executor
        self._calibration = calibration
        self._given = given
        self._preparations: dict[Precision, _Preparation] = {}
        # The choice of layers for all the back ends that cannot run here, by the candidates.
        self._choices_for_devices: dict[Hashable, _Attempt] = {}

    def write(self, recipe: Recipe, folder: Path) -> Compiled:
        precision = recipe.precision
        names = self._network.input_names

        def write(stages: Stages) -> Written:
            return write_model(stages, names, recipe.platform, self._executor, folder)

        if precision == Precision.FP32:
            return Compiled(self._float_stages, write(self._float_stages), precision)
        if precision not in self._preparations:
            self._preparations[precision] = self._prepare(precision)
        preparation = self._preparations[precision]
        if precision == Precision.INT8:
            layers = int8.worthwhile(preparation.all_layers, recipe.platform.target)
            narrowing = replace(preparation.narrowing, layers=layers)
            preparation = replace(preparation, narrowing=narrowing, all_layers=layers)
        candidates = (precision, *preparation.narrowing.layers)
        with ExitStack() as stack, failures_reported():
            fit = _Fit(self._network, recipe, preparation, write, folder, stack)
            attempt = None if fit.runs_here else self._choices_for_devices.get(candidates)
            attempt = attempt or self._choose_layers(fit, preparation, precision)
        if not fit.runs_here:
            self._choices_for_devices[candidates] = attempt
        written = attempt.written or write(attempt.stages)
        narrowed = set(attempt.layers)
        all_layers, samples = preparation.all_layers, preparation.samples
        float_layers = [layer.origin for layer in all_layers if layer not in narrowed]
        result = Accuracy(attempt.worst.error if samples and narrowed else None, float_layers)
        _report(result, precision, len(all_layers), len(samples))
        return Compiled(attempt.stages, written, precision if narrowed else Precision.FP32, result)

    @cached_property
    def _float_stages(self) -> Stages:
        return run_passes(self._network.main)

    def _prepare(self, precision: Precision) -> _Preparation:
        network, calibration, given = self._network, self._calibration, self._given
        if precision == Precision.INT8:
            inputs = int8.calibrated_values(network.main)
            ranges, outputs = calibrate(network, inputs, calibration, given)
            narrowing = int8.quantisation(network.main, dict(zip(inputs, ranges, strict=True)))
            guards = guards_for(network, calibration, given)
            samples = [*calibration, *given]
            return _Preparation(narrowing, narrowing.layers, guards, samples, outputs)
        given = given or [*islice(calibration, 1)]
        measured = _samples_without_calibration(network, self._source, given)
        if precision == Precision.INT4:
            narrowing = int4.quantisation(network.main)
            return _Preparation(narrowing, narrowing.layers, {}, *measured)
        narrowing = fp16.halving(network.main, precision == Precision.HALF)
        safe = [it for it in narrowing.layers if not fp16.overflows(it)]
        if not given:
            safe = [it for it in safe if not fp16.underflows(it)]
        return _Preparation(replace(narrowing, layers=safe), narrowing.layers, {}, *measured)

    def _choose_layers(
        self, fit: "_Fit", preparation: _Preparation, precision: Precision
    ) -> "_Attempt":
        attempt = fit.attempt(preparation.narrowing.layers)
        on_given = attempt.deviations[len(self._calibration) :]
        if precision == Precision.INT8 and any(it.error > fit.limit for it in on_given):
            require_alike_ranges(self._network, self._calibration, self._given)
        return fit.within_limit(attempt)


def _samples_without_calibration(
    network: Network, source: Source, given: Samples
) -> tuple[list[Sequence[Array]], list[list[Array]]]:
    """The samples that the check will use, and their outputs in float32."""
    with (
        step("running the model in float32"),
        failures_reported(),
        built_for_this_machine(run_passes(network.main), network.input_names) as build,
    ):
        samples = [*given]
        outputs = [*map(build, given)]
        reference = Reference(source.model, source.data_folder)
        run = reference.run if reference.refusal is None else build
        made_up = MadeUpSamples(network, reference, run, given)
        for sample in (*made_up.for_each_branch(), *made_up.at_other_sizes()):
            with suppress(InputError):  # the check reports it
                outputs.append(build(sample))
                samples.append(sample)
    return samples, outputs


def _report(result: Accuracy, precision: Precision, layers: int, samples: int) -> None:
    name = precision.value
    bound = percentage(tolerance.BOUNDS[precision])
    left = result.float_layers
    if left and len(left) == layers:
        warn(f"no layer is in {name}, because none could be with the error kept within {bound}")
    if left:
        say(f"{len(left)} of {layers} layers stay in float32: {', '.join(left)}")
    if result.error is not None:
        say(
            f"the largest error of {name} on {samples} samples is {percentage(result.error)}, "
            f"where {bound} is allowed"
        )


@dataclass(frozen=True)
class _Attempt:
    """The graph with some layers narrowed, and its error on each sample."""

    layers: Sequence[Node]
    stages: Stages
    deviations: Sequence[Deviation] = ()
    # What was written to the output folder, or `None` if this attempt was not written there.
    written: Written | None = None

    @property
    def worst(self) -> Deviation:
        return max(self.deviations, default=Deviation())


class _Fit:
    """Measures choices of layers on the samples. `write` puts a graph in `folder`."""

    def __init__(
        self,
        network: Network,
        recipe: Recipe,
        preparation: _Preparation,
        write: Callable[[Stages], Written],
        folder: Path,
        stack: ExitStack,
    ) -> None:
        self._network = network
        self._recipe = recipe
        self._write = write
        self._folder = folder
        self._narrowing = preparation.narrowing
        self._guards = preparation.guards
        self._parts = Parts(network.main)
        self._samples = preparation.samples
        self._outputs = preparation.outputs
        self._stack = stack
        platform = recipe.platform
        self.runs_here = not is_emulated(platform) and not missing_features(platform)
        usable = _USABLE if self.runs_here else _USABLE_FOR_A_DEVICE
        self.limit = usable * tolerance.BOUNDS[recipe.precision]

    def attempt(self, layers: Sequence[Node]) -> _Attempt:
        if not layers:
            return _Attempt(layers, run_passes(self._narrowing.main))
        stages = self._narrowing.applied_to(layers, lambda it: guarded(it, self._guards, layers))
        written = None
        if self.runs_here:
            written = self._write(stages)
            running = loaded(self._folder, written, self._recipe.platform)
        else:
            running = built_for_this_machine(stages, self._network.input_names)
        with step(f"measuring the error on {len(self._samples)} samples"), running as build:
            deviations = [self._deviation(build, number) for number in range(len(self._samples))]
        return _Attempt(layers, stages, deviations, written)

    def within_limit(self, attempt: _Attempt) -> _Attempt:
        """That attempt if it is accurate enough, and otherwise one with fewer layers."""
        if attempt.worst.error <= self.limit:
            return attempt
        output = self._network.output_names[attempt.worst.output]
        say(
            f"with {len(attempt.layers)} layers in {self._recipe.precision.value}, the "
            f"error of output {output!r} is {percentage(attempt.worst.error)}"
        )
        layers = self._narrowing.outer_layers()
        names = [*self._network.input_names, *(f"switch {n}" for n in range(len(layers)))]
        switchable = built_for_this_machine(self._narrowing.switchable(), names)
        build = self._stack.enter_context(switchable)

        def error(chosen: Collection[Node], sample: int) -> float:
            narrow = set(chosen)
            switches = [np.array(layer in narrow) for layer in layers]
            return self._deviation(build, sample, switches).error

        for share in _SHARES_OF_LIMIT:
            numbers = range(len(self._samples))
            hardest_first = sorted(numbers, key=attempt.deviations.__getitem__, reverse=True)
            with step("finding the most sensitive layers"):
                chosen = select(layers, error, hardest_first, share * self.limit)
            attempt = self.attempt(chosen)
            if attempt.worst.error <= self.limit:
                return attempt
        return self.attempt([])

    def _deviation(self, build: Build, sample: int, switches: Sequence[Array] = ()) -> Deviation:
        inputs = self._samples[sample]
        try:
            found = build([*inputs, *switches])
        except InputError:
            # The float32 model took the sample, so rounding has changed a size or an index.
            return Deviation(np.inf)
        return accuracy.deviation(self._outputs[sample], found, self._parts.labels(inputs))
