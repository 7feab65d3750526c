"""The command's options for inputs that take frames."""

import argparse
from dataclasses import fields

from dlr_compile._errors import CompileError
from dlr_compile._frames.options import CHOICES, Frames


def add_frame_arguments(parser: argparse.ArgumentParser) -> None:
    """Adds `--frames`, and an option for each keyword of `Frames`, which is `None` if left out."""
    add = parser.add_argument_group(
        "frames",
        "Make an input take a camera's uint8 frames of any size, and compile their conversion into "
        "the model. Colours are pixel values from 0 to 255: R,G,B, or one number for all three.",
    ).add_argument
    add(
        "--frames",
        action="append",
        default=[],
        type=_input_and_pixels,
        metavar="INPUT=PIXELS",
        help=f"PIXELS is one of {', '.join(CHOICES['pixels'])}; repeat it for several inputs",
    )
    add("--fit", choices=CHOICES["fit"], help="default: stretch")
    add("--antialias", action="store_true", default=None, help="shrink as Pillow does")
    add("--mean", type=_numbers, metavar="R,G,B", help="subtract this; default: 0")
    add("--std", type=_numbers, metavar="R,G,B", help="then divide by this; default: 1")
    add("--fill", type=_numbers, metavar="R,G,B", help="a letterbox's bars; default: 114")
    add("--channel-order", choices=CHOICES["channel_order"], help="the network's; default: rgb")
    add("--layout", choices=CHOICES["layout"], help="the network's; default: inferred")
    add("--colour-matrix", choices=CHOICES["colour_matrix"], help="of YUV; default: bt601")
    add("--colour-range", choices=CHOICES["colour_range"], help="of YUV; default: limited")
    add(
        "--padded",
        action="store_true",
        default=None,
        help="take [batch, rows, bytes in a row], and the height and width in INPUT_size",
    )


def frames_of(arguments: argparse.Namespace) -> dict[str, Frames]:
    """The `frames` that the parsed arguments ask for. All the inputs get the same options."""
    values = {it.name: getattr(arguments, it.name) for it in fields(Frames) if it.kw_only}
    given = {name: value for name, value in values.items() if value is not None}
    if given and not arguments.frames:
        raise CompileError(f"--{next(iter(given)).replace('_', '-')} needs --frames INPUT=PIXELS")
    return {name: Frames(pixels, **given) for name, pixels in arguments.frames}


def _input_and_pixels(text: str) -> tuple[str, str]:
    name, _, pixels = text.rpartition("=")
    if not name or pixels not in CHOICES["pixels"]:
        raise argparse.ArgumentTypeError(
            f"expected INPUT=PIXELS with one of {', '.join(CHOICES['pixels'])}, found {text!r}"
        )
    return name, pixels


def _numbers(text: str) -> list[float]:
    try:
        return [float(it) for it in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected R,G,B or one number, found {text!r}") from None
