"""Where the rows of an image lie, for kernels that compute a row of results at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from dlr_compile._codegen.pointer import Pointer
from dlr_compile._codegen.scalar import Scalar
from dlr_compile._ir.operations.images import Axis
from dlr_compile._kernels.positions import offset_at
from dlr_compile._plan.kernel import Kernel
from dlr_compile._plan.view import View
from dlr_compile._sizes.polynomial import Size


@dataclass(frozen=True)
class ImageRows:
    """The rows of one image, whose channels are adjacent."""

    # A function from a row's position on the other axes to its address.
    start: Callable[..., Pointer]
    pixel_stride: Size

    @staticmethod
    def of_image(kernel: Kernel, image: View, number: Scalar) -> ImageRows:
        image_stride, *strides, pixel_stride, _ = image.strides
        first = kernel.read(image) + number * image_stride
        return ImageRows(lambda *place: first + offset_at(place, strides), pixel_stride)

    @contextmanager
    def under_window(
        self, kernel: Kernel, axes: Sequence[Axis], place: Sequence[Scalar]
    ) -> Iterator[tuple[Scalar, Pointer]]:
        """Loops over the rows that the results at `place` read, less those that are padding.

        It gives each row's number in the window, and its address.
        """
        number = kernel.scalar(0)
        source = []
        with ExitStack() as stack:
            for axis, output in zip(axes, place, strict=True):
                top = output * axis.stride - axis.before
                first: Scalar | int = 0
                stop: Scalar | Size = axis.taps
                if axis.is_padded:
                    first = (axis.dilation - 1 - top).maximum(0) // axis.dilation
                    inside = (axis.size + axis.dilation - 1 - top).maximum(0) // axis.dilation
                    stop = inside.minimum(axis.taps)
                tap = stack.enter_context(kernel.loop(first, stop))
                number = number * axis.taps + tap
                source.append((top + tap * axis.dilation).as_natural())
            yield number, self.start(*source)
