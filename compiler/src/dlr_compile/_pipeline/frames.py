"""The steps of a compilation that concern inputs which take frames."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

import onnx

from dlr_compile._check.check import Samples
from dlr_compile._errors import CompileError
from dlr_compile._frames.fitting import Fitting
from dlr_compile._frames.options import Frames
from dlr_compile._frames.reference import checked_picture
from dlr_compile._onnx.dimensions import fix_dimensions, open_dimensions
from dlr_compile._onnx.framing import fittings_for, with_frames
from dlr_compile._pipeline.authorship import METADATA, read_metadata
from dlr_compile._pipeline.samples import folder_of
from dlr_compile._progress import say, warn


def sized_and_framed(
    model: onnx.ModelProto, dims: Mapping[str, int], frames: Mapping[str, Frames]
) -> tuple[onnx.ModelProto, list[Fitting]]:
    """Fixes the network's dimensions, makes inputs take frames, and fixes those of the frames."""
    prefixes = tuple(f"{name}." for name in frames)
    of_frames = {it for it in dims if it.startswith(prefixes)} - {*open_dimensions(model)}
    fix_dimensions(model, {name: size for name, size in dims.items() if name not in of_frames})
    fittings = fittings_for(model, frames)
    for fitting in fittings:
        _report(fitting)
    framed = with_frames(model, fittings)
    fix_dimensions(framed, {name: size for name, size in dims.items() if name in of_frames})
    return framed, fittings


def _report(fitting: Fitting) -> None:
    colours = f" ({fitting.colour_matrix}, {fitting.colour_range} range)"
    channels = "grey" if fitting.channels == "L" else fitting.channels.lower()
    pairs = zip(fitting.mean, fitting.std, strict=True)
    ends = [(level - mean) / std for mean, std in pairs for level in (0, 255)]
    say(
        f"input {fitting.input!r} takes {fitting.pixels} frames"
        f"{colours if fitting.pixel_format.is_yuv else ''}, fitted by {fitting.fit} to "
        f"{fitting.width} x {fitting.height} pixels, as {fitting.layout} {channels} "
        f"from {min(ends):.3g} to {max(ends):.3g}"
    )
    if max(fitting.std) < 1:
        warn(
            f"--mean and --std are in pixel values from 0 to 255, so input {fitting.input!r} will "
            f"reach {max(ends):.3g}; if yours are for values from 0 to 1, multiply them by 255"
        )


def require_frames(fittings: Sequence[Fitting], names: Sequence[str], samples: Samples) -> None:
    """Raises if a sample has frames of a size that the model will refuse."""
    for number, sample in enumerate(samples if fittings else ()):
        arrays = dict(zip(names, sample, strict=True))
        for fitting in fittings:
            size = arrays[fitting.size_input] if fitting.padded else ()
            try:
                checked_picture(fitting, arrays[fitting.input], size)
            except CompileError as error:
                raise CompileError(f"{folder_of(samples, number)}: {error}") from error


def describe_frames(fittings: Sequence[Fitting], folder: Path) -> None:
    """Adds the key `Frames` to a model's metadata."""
    if fittings:
        metadata = {**read_metadata(folder), "Frames": [*map(_record, fittings)]}
        (folder / METADATA).write_text(json.dumps(metadata, indent=4) + "\n")


def _record(fitting: Fitting) -> dict[str, object]:
    """What an app needs to know to feed the input."""
    return {
        "input": fitting.input,
        "pixels": fitting.pixels,
        "colour_matrix": fitting.colour_matrix,
        "colour_range": fitting.colour_range,
        "size_input": fitting.size_input if fitting.padded else None,
        "region_output": fitting.region_output,
    }
