"""The text that each pinned file should have, by today's compiler."""

from functools import cache, partial
from pathlib import Path

from compiler.tests.conformance.suite import cases, refused_operators
from compiler.tests.digests import stages_in
from compiler.tests.harness import converted
from compiler.tests.pins.networks import NETWORKS, halves
from dlr_compile._dump.choices import choice_lines
from dlr_compile._errors import CompileError
from dlr_compile._export.model import generate
from dlr_compile._recipes.platforms import AARCH64_DOTPROD, X86_64_V3, X86_64_V4_VNNI
from dlr_compile._recipes.recipe import Precision

COMMAND = "python3 -m models pins"
FOLDER = Path(__file__).parent
REFUSED_TESTS = FOLDER / "refused_tests.txt"
CHOICES = FOLDER / "choices"
_PLATFORMS = (X86_64_V3, X86_64_V4_VNNI, AARCH64_DOTPROD)


def _text(lines):
    return "".join(f"{line}\n" for line in lines)


def _refused_operators():
    """ONNX's operators that have neither a converter nor a body in terms of others."""
    return _text(".".join(it).lstrip(".") for it in sorted(refused_operators()))


def _refused_tests():
    """ONNX's operator tests whose model the compiler refuses, whether or not they count."""
    # An expanded test spells out its operator in others, which have tests of their own.
    names = sorted(name for name in cases() if "_expanded" not in name)
    return _text(name for name in names if _is_refused(cases()[name].model))


def _is_refused(model):
    try:
        converted(model)
    except CompileError:
        return True
    return False


@cache
def _last_graph(network):
    precision = Precision.HALF if network is halves else Precision.FP32
    return stages_in(converted(network()).main, precision).last


def _choices(network, platform):
    """The page of choices that `--dump` writes. It needs no run of LLVM."""
    written = generate(_last_graph(network), platform.target)
    return _text(choice_lines(written.decisions, written.kernels)).removesuffix("\n")


# For each file, a function that gives its text.
PINS = {
    FOLDER / "refused_operators.txt": _refused_operators,
    REFUSED_TESTS: _refused_tests,
    **{
        CHOICES / f"{network.__name__}.{platform.name}.txt": partial(_choices, network, platform)
        for network in NETWORKS
        for platform in _PLATFORMS
    },
}
