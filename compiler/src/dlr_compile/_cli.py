"""The `dlr-compile` command."""

import argparse
import logging
import signal
import sys
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import dlr_compile
from dlr_compile._frame_arguments import add_frame_arguments, frames_of
from dlr_compile._progress import progress_shown
from dlr_compile._request import EXECUTORS, is_size

_ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def main(command_line: Sequence[str] | None = None) -> int:
    parser = argument_parser("dlr-compile")
    parser.add_argument(
        "--recipe",
        action="append",
        help=f"one of {', '.join(dlr_compile.recipes())}; repeat it for one folder that serves "
        "several CPUs; default: full precision for this machine",
    )
    parser.add_argument(
        "--version", action="version", version=f"%(prog)s {dlr_compile.__version__}"
    )
    arguments = parser.parse_args(command_line)
    try:
        frames_of(arguments)
    except dlr_compile.CompileError as error:
        parser.error(str(error))
    try:
        with progress_shown(parser.prog):
            compile_as_asked(arguments)
    except dlr_compile.CompileError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    return 0


def argument_parser(program: str) -> argparse.ArgumentParser:
    """A parser for every option but `--recipe`.

    Each caller adds that one, because `python3 -m models compile` requires it and `dlr-compile`
    does not.
    """
    parser = argparse.ArgumentParser(
        prog=program,
        description="Compiles an ONNX model for dlr, and checks the result against onnxruntime.",
    )
    add = parser.add_argument
    add("source", metavar="SOURCE", help="an ONNX file, a folder or a Hugging Face id")
    add("-o", "--output", required=True, type=Path, metavar="DIR", help="the folder to make")
    add("--file", metavar="NAME", help="which .onnx file of the folder or repository")
    add("--executor", choices=EXECUTORS, default="vm", help="default: vm")
    add(
        "--dim",
        action="append",
        default=[],
        type=_dimension,
        metavar="NAME=SIZE",
        help="fix an open dimension; the others stay dynamic",
    )
    add("--calibration", type=Path, metavar="DIR", help="for int8: DIR/SAMPLE/input_N.npy")
    add(
        "--inputs",
        type=Path,
        metavar="DIR",
        help="DIR/[SAMPLE/]input_N.npy to check with; default: a calibration sample, or made up",
    )
    add(
        "--force",
        action="store_true",
        help="replace the model in the output folder, but not your files",
    )
    add("--dump", type=Path, metavar="DIR", help="write each stage of the compilation as text")
    add("-v", "--verbose", action="store_true", help="show the details behind an error")
    add_frame_arguments(parser)
    return parser


def compile_as_asked(arguments: argparse.Namespace) -> None:
    """Compiles as the parsed arguments say, and prints the folder. Call it in `progress_shown`."""
    if arguments.verbose:
        logging.getLogger("dlr_compile").setLevel(logging.DEBUG)
    try:
        with _tidy_on_signals():
            folder = dlr_compile.compile(
                arguments.source,
                arguments.output,
                recipe=arguments.recipe,
                dims=dict(arguments.dim),
                frames=frames_of(arguments),
                executor=arguments.executor,
                file=arguments.file,
                calibration=arguments.calibration,
                inputs=arguments.inputs,
                force=arguments.force,
                dump=arguments.dump,
            )
    except dlr_compile.CompileError:
        if arguments.verbose:
            traceback.print_exc()
        raise
    print(folder)


@contextmanager
def _tidy_on_signals() -> Iterator[None]:
    """Makes a terminating signal unwind the stack before it ends the process.

    The unwinding removes temporary files.
    """
    received: list[int] = []

    def unwind(number: int, _frame: object) -> None:
        received.append(number)
        if len(received) == 1:
            raise KeyboardInterrupt

    not_ignored = (
        number for number in _ENDING_SIGNALS if signal.getsignal(number) != signal.SIG_IGN
    )
    old_handlers = {number: signal.signal(number, unwind) for number in not_ignored}
    try:
        yield
    finally:
        if received:
            signal.signal(received[0], signal.SIG_DFL)
            signal.raise_signal(received[0])
        for number, handler in old_handlers.items():
            signal.signal(number, handler)


def _dimension(text: str) -> tuple[str, int]:
    name, _, size = text.rpartition("=")
    if not (name and size.isdecimal() and is_size(int(size))):
        raise argparse.ArgumentTypeError(f"expected NAME=SIZE with a positive size, found {text!r}")
    return name, int(size)
