"""Checks a compiled model against onnxruntime, and stores the cases that `dlr test` repeats."""

import itertools
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dlr_compile._check import executors, operators, tolerance
from dlr_compile._check.blame import Blame, named
from dlr_compile._check.launcher import CannotRunError, is_emulated
from dlr_compile._check.made_up import Reception, made_up_inputs
from dlr_compile._check.runner import CrashError, InputError, Runner, started
from dlr_compile._check.sizes import size_choices
from dlr_compile._check.trace import Trace
from dlr_compile._errors import CompileError
from dlr_compile._export.model import Written
from dlr_compile._formats.cases import Array, Tolerances, write_case
from dlr_compile._ir.tensor import Tensor
from dlr_compile._lowering.plan import Call
from dlr_compile._onnx.convert import Network
from dlr_compile._onnx.reference import Reference, ReferenceFailedError
from dlr_compile._progress import say, warn
from dlr_compile._recipes.recipe import Precision, Recipe

# After this time, no further made-up case is begun, unless this processor has run only one.
_SECONDS_FOR_CASES = 20
_SECONDS_FOR_A_RUN = 300
_SECONDS_FOR_AN_EMULATED_RUN = 45
# A stored case whose tolerance passes this share of an output says little about that output.
_COARSE = 0.25

_Samples = Sequence[Sequence[Array]]


@dataclass(frozen=True)
class Subject:
    network: Network
    reference: Reference
    written: Written
    recipe: Recipe
    folder: Path


@dataclass(frozen=True)
class _Case:
    inputs: Sequence[Array]
    is_given: bool
    is_stored: bool
    # Past the range that it was calibrated on, an int8 model is not meant to be right.
    is_judged: bool = True


def check(subject: Subject, given: _Samples, calibration: _Samples) -> None:
    """Raises `CompileError` if the model is wrong, and warns of what could not be checked."""
    with ExitStack() as stack:
        try:
            _Check(subject, stack).run(given, calibration)
        except CrashError as error:
            raise _wrong(f"In {_place_of(error.kernel, subject)}, {error}.") from error


def case_name(kind: str, number: int) -> str:
    return f"{kind}_{number + 1}" if number else kind


def _place_of(kernel: str | None, subject: Subject) -> str:
    """The first node whose result that kernel writes."""
    kernels = subject.written.kernels
    views = subject.written.views
    for node in subject.reference.model.graph.node:
        values = (subject.network.values.get(name) for name in node.output)
        steps = (views[it].base.step for it in values if isinstance(it, Tensor) and it in views)
        if kernel in [kernels.names[kernels.number_of(it)] for it in steps if isinstance(it, Call)]:
            return named([node])
    return f"the kernel {kernel}" if kernel else "loading"


def _wrong(problem: str) -> CompileError:
    return CompileError(
        f"the compiled model is wrong, so it was not kept. {problem}\nThis is a fault of the "
        "compiler. Another recipe, fixed dimensions or other operators in that place may avoid it."
    )


class _Check:
    def __init__(self, subject: Subject, stack: ExitStack) -> None:
        self._subject = subject
        self._reference = subject.reference
        self._warnings: set[str] = set()
        self._stored = 0
        self._passed = 0
        values = subject.network.values.values()
        types = {it.dtype for it in values if isinstance(it, Tensor) and it.known is None}
        self._share = tolerance.share_for(subject.recipe.precision, types)
        model = self._reference.model
        nodes = [
            it for top in model.graph.node for it in (top, *operators.nodes_inside(top, model))
        ]
        self._is_random = any(map(operators.is_random, nodes))
        is_quantised = any(map(operators.is_quantised, nodes))
        self._stored_share = max(self._share, tolerance.QUANTISED * is_quantised)
        self._runner: Runner | None = None
        try:
            runner = stack.enter_context(
                started(subject.folder / "compiled.so", subject.recipe.platform)
            )
            self._program = executors.load(subject.folder, runner)
            self._runner = runner
        except CannotRunError as error:
            self._give_up(error)
        if self._reference.refusal is not None:
            self._warn(
                "the outputs were not checked, only single nodes, because onnxruntime cannot load "
                f"the model: {self._reference.refusal}"
            )

    def run(self, given: _Samples, calibration: _Samples) -> None:
        refusals = []
        count = 0
        for case in self._cases(given, calibration):
            count += 1
            try:
                self._try(case)
            except InputError as error:
                if case.is_given and self._reference.refusal is not None:
                    raise CompileError(f"the model refuses the given inputs: {error}") from error
                refusals.append(f"It refuses inputs that onnxruntime takes: {error}")
                if case.is_given:
                    raise _wrong(refusals[-1]) from error
            except CannotRunError as error:
                self._give_up(error)
        if refusals and len(refusals) == count:
            raise _wrong(refusals[0])
        for refusal in refusals:
            # onnxruntime lets some invalid values pass.
            self._warn(f"a made-up case was not checked. {refusal}")
        if count == 0:
            self._warn(
                "the result was not checked, and has no test case, because the model takes none of "
                "the inputs that were made up for it; pass real ones with --inputs"
            )
        elif self._passed:
            say(f"the model agrees with onnxruntime in {self._passed} of {count} cases tried")

    def _cases(self, given: _Samples, calibration: _Samples) -> Iterator[_Case]:
        deadline = time.monotonic() + _SECONDS_FOR_CASES
        for sample in given:
            yield _Case(sample, is_given=True, is_stored=True, is_judged=not calibration)
        if calibration:
            yield _Case(calibration[0], is_given=True, is_stored=not given)
            return
        network = self._subject.network
        if not given or (network.dimensions and self._runner):
            fewest = 1 if is_emulated(self._subject.recipe.platform) else 2
            for choices in size_choices(network):
                if self._stored >= fewest and time.monotonic() > deadline:
                    return
                tries = (made_up_inputs(network, sizes, self._receive) for sizes in choices)
                if (inputs := next((it for it in tries if it is not None), None)) is not None:
                    yield _Case(inputs, is_given=False, is_stored=not given)

    def _receive(self, inputs: list[Array]) -> Reception:
        try:
            outputs = self._expected(inputs) or self._found(inputs)
        except (ReferenceFailedError, InputError):
            return Reception.REFUSED
        except CannotRunError as error:
            self._give_up(error)
            return Reception.REFUSED
        floats = map(tolerance.widened, filter(tolerance.is_float, outputs or ()))
        is_finite = all(np.isfinite(output).all() for output in floats)
        return Reception.GOOD if is_finite else Reception.NOT_FINITE

    def _expected(self, inputs: Sequence[Array]) -> list[Array] | None:
        return None if self._reference.refusal is not None else self._reference.run(inputs)

    def _found(self, inputs: Sequence[Array]) -> list[Array] | None:
        if self._runner is None:
            return None
        is_slow = is_emulated(self._subject.recipe.platform)
        limit = _SECONDS_FOR_AN_EMULATED_RUN if is_slow else _SECONDS_FOR_A_RUN
        with self._runner.limited_to(limit):
            outputs = self._program([*map(self._runner.upload, inputs)])
            return [*map(self._runner.download, outputs)]

    def _try(self, case: _Case) -> None:
        try:
            expected = self._expected(case.inputs)
        except ReferenceFailedError as error:
            raise CompileError(f"onnxruntime could not run the model: {error}") from error
        try:
            found = self._found(case.inputs)
        except CannotRunError as error:
            self._give_up(error)
            found = None
        if found is not None and case.is_judged:
            shares = itertools.repeat(self._share)
            if expected is not None and all(map(tolerance.agrees, expected, found, shares)):
                self._passed += 1
            else:
                self._judge_nodes(case.inputs, found)
                expected = None if self._is_random else expected
        if case.is_stored:
            self._store(case.inputs, expected, found)

    def _judge_nodes(self, inputs: Sequence[Array], found: Sequence[Array]) -> None:
        assert self._runner is not None
        subject = self._subject
        say("comparing node by node")
        trace = Trace(subject.network, subject.written, self._runner, inputs)
        # A random model's outputs come from other numbers than those of the trace.
        outputs = (
            {} if self._is_random else dict(zip(subject.network.output_names, found, strict=True))
        )
        findings = Blame(subject.network, self._reference, trace, outputs, self._share).findings()
        if findings.fault is not None:
            shapes = ", ".join(str(list(array.shape)) for array in inputs)
            where = f"With inputs of {shapes}, the" if inputs else "The"
            problem = f"{where} first to differ from onnxruntime is {findings.fault}"
            if subject.recipe.precision != Precision.FP32:
                raise CompileError(
                    f"{subject.recipe.name} is too coarse for this model, so it was not kept. "
                    f"{problem}\nUse an fp32 recipe."
                )
            raise _wrong(problem)
        for reason, nodes in findings.unjudged.items():
            self._warn(f"these nodes were not checked, because {reason}: {named(nodes)}")
        if not findings.unjudged and self._reference.refusal is None:
            self._passed += 1
            say("each node is right; the outputs differ by rounding that later nodes magnify")

    def _store(
        self, inputs: Sequence[Array], expected: list[Array] | None, found: list[Array] | None
    ) -> None:
        folder = self._subject.folder
        number = self._stored
        self._stored += 1
        if expected is not None and (found is not None or not self._is_random):
            tolerances = self._tolerances(expected, found)
            if tolerances is not None:
                write_case(folder, case_name("onnxruntime", number), inputs, expected, tolerances)
                usual = tolerance.usual_tolerances(expected, self._stored_share)
                smallest = min(map(tolerance.largest, expected))
                if tolerances.atol <= max(usual.atol, _COARSE * smallest):
                    return
        if found is not None and self._repeats(inputs, found):
            usual = tolerance.usual_tolerances(found, self._stored_share)
            name = case_name("recorded", number)
            write_case(folder, name, inputs, found, usual)
            say(f"the case {name} holds the compiled model's own outputs")

    def _tolerances(self, expected: list[Array], found: list[Array] | None) -> Tolerances | None:
        usual = tolerance.usual_tolerances(expected, self._stored_share)
        if found is not None:
            return tolerance.tolerances_that_pass(usual, expected, found)
        floats = filter(tolerance.is_float, expected)
        scale = max(map(tolerance.largest, floats), default=0)
        return Tolerances(usual.rtol, max(usual.atol, self._stored_share * scale))

    def _repeats(self, inputs: Sequence[Array], found: Sequence[Array]) -> bool:
        again = self._found(inputs) if self._is_random else found
        return [it.tobytes() for it in again or ()] == [it.tobytes() for it in found]

    def _give_up(self, error: CannotRunError) -> None:
        self._runner = None
        self._warn(f"the result was not checked, because {error}; run `dlr test` on the device")

    def _warn(self, message: str) -> None:
        if message not in self._warnings:
            self._warnings.add(message)
            warn(message)
