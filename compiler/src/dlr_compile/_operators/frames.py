"""The node that the compiler puts before an input that takes frames."""

from dlr_compile._frames.fitting import ATTRIBUTE, DOMAIN, OPERATOR, Fitting
from dlr_compile._frames.geometry import (
    Scaling,
    picture_in,
    region_fractions,
    requirements,
    scalings,
)
from dlr_compile._ir.layout import reshape, transpose
from dlr_compile._ir.operations.frames import FrameTaps, ResampleFrames
from dlr_compile._ir.requirements import require_with
from dlr_compile._ir.symbols import read_sizes
from dlr_compile._ir.tensor import Tensor, of_sizes, result_of, results_of
from dlr_compile._operators.call import Call, operator
from dlr_compile._sizes.functions import ceil_divide, maximum, minimum
from dlr_compile._sizes.polynomial import Size, product


@operator(OPERATOR, domain=DOMAIN)
def fit_frames(call: Call) -> list[Tensor]:
    fitting = Fitting.from_json(call.required(ATTRIBUTE))
    frames = call.input()
    size = read_sizes(call.input(1)) if fitting.padded else ()
    for condition, problem in requirements(fitting, frames.shape, size):
        require_with(condition, problem)
    picture = picture_in(fitting, frames.shape, size)
    down, across = scalings(fitting, picture)
    operands = [
        reshape(frames, [frames.shape[0], product(frames.shape[1:])]),
        *_taps(down, fitting.height, fitting.antialias),
        *_taps(across, fitting.width, fitting.antialias),
    ]
    shape = (frames.shape[0], fitting.height, fitting.width, len(fitting.channels))
    dtype = "uint8" if fitting.dtype == "uint8" else "float32"
    image = result_of(ResampleFrames(fitting, picture), operands, dtype, shape)
    if fitting.layout == "nchw":
        image = transpose(image, (0, 3, 1, 2))
    numerators, denominators = map(of_sizes, region_fractions(fitting, picture))
    return [image.cast(fitting.dtype), numerators.cast("float32") / denominators.cast("float32")]


def _taps(scaling: Scaling, length: int, antialias: bool) -> list[Tensor]:
    count: Size = 2
    if antialias:
        count = minimum(maximum(ceil_divide(2 * scaling.source, scaling.scaled), 2), scaling.source)
    forms: list[tuple[str, list[Size]]] = [("uint16", [length]), ("int16", [count, length])]
    return results_of(FrameTaps(scaling, antialias), [], forms)
