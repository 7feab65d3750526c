"""The kernels that fit frames, against OpenCV, Pillow and the standards' own equations."""

import cv2
import numpy as np
import pytest

from compiler.tests.cores import PLATFORMS, kinds, on_each_core
from compiler.tests.frames import as_rgb, assert_within_a_level, fitted, framed, noise, showing
from compiler.tests.harness import RunError, compiled, ints
from dlr_compile import Frames
from dlr_compile._frames.options import CHOICES
from dlr_compile._frames.reference import fit_frames
from dlr_compile._onnx.framing import fittings_for

# Heights and widths that are shrunk, enlarged, both, as they are, and as extreme as can be.
SIZES = [(270, 482), (98, 46), (6, 10), (10, 90), (22, 38), (2, 2), (2, 900), (700, 2)]
ODD_SIZES = [(1, 1), (1, 5), (7, 1), (33, 77)]


def check(frames, platform=PLATFORMS["avx2"], height=22, width=38):
    """Compiles the options for an RGB image, and tries each size. It gives the kinds of kernel."""
    network = showing(f"uint8[batch, {height}, {width}, 3]")
    run = compiled(framed(network, frames), platform=platform)
    (fitting,) = fittings_for(network, {"image": frames})
    sizes = SIZES if fitting.pixel_format.is_yuv else SIZES + ODD_SIZES
    for size in sizes:
        batch = noise(frames.pixels, *size, batch=2)
        found = run({"image": batch})
        for frame, image in zip(batch, found[0], strict=True):
            picture = as_rgb(frame, frames.pixels)
            expected = fitted(picture, height, width, frames.fit, frames.antialias, frames.fill)
            assert_within_a_level(image, expected)
        # The check relies on its reference giving the very same bytes.
        for ours, reference in zip(found, fit_frames(fitting, batch), strict=True):
            np.testing.assert_array_equal(ours, reference)
    return kinds(run)


@pytest.mark.parametrize("antialias", [False, True])
@pytest.mark.parametrize("pixels", CHOICES["pixels"])
def test_each_pixel_format(pixels, antialias):
    number = CHOICES["pixels"].index(pixels) + antialias
    frames = Frames(pixels, fit=CHOICES["fit"][number % 3], antialias=antialias, fill=(9, 99, 199))
    assert "frame_rows" in check(frames)


@on_each_core
@pytest.mark.parametrize("antialias", [False, True])
def test_each_width_of_vector(platform, antialias):
    assert "frame_rows" in check(Frames("nv12", fit="letterbox", antialias=antialias), platform)


@pytest.mark.parametrize(
    "frames", [Frames("i420", fit="letterbox", antialias=True), Frames("bgr", fit="crop")]
)
def test_an_image_narrower_than_a_vector_gets_the_plain_loop(frames):
    assert "resample_frames" in check(frames, height=9, width=7)


@pytest.mark.parametrize(
    ("pixels", "fit", "height", "width"),
    [("nv12", "letterbox", 640, 640), ("rgb", "crop", 224, 224)],
)
def test_1080p_is_normalised_in_the_networks_order(pixels, fit, height, width):
    mean, std = np.float32([123.7, 116.3, 103.5]), np.float32([58.4, 57.1, 57.4])
    frames = Frames(pixels, fit=fit, mean=mean, std=std, channel_order="bgr", fill=(0, 50, 255))
    run = compiled(framed(showing(f"float[1, 3, {height}, {width}]"), frames))
    frame = noise(pixels, 1080, 1920)
    (image,), _ = run({"image": frame})
    levels = image[::-1].transpose(1, 2, 0) * std + mean
    picture = as_rgb(frame[0], pixels)
    assert_within_a_level(levels, fitted(picture, height, width, fit, fill=frames.fill))


@pytest.mark.parametrize(("pixels", "antialias"), [("bgr", False), ("rgba", True), ("grey", True)])
def test_a_network_of_one_channel_gets_grey(pixels, antialias):
    run = compiled(framed(showing("float[1, 1, 20, 20]"), Frames(pixels, antialias=antialias)))
    frame = noise(pixels, 47, 61)
    grey = cv2.cvtColor(as_rgb(frame[0], pixels), cv2.COLOR_RGB2GRAY)
    assert_within_a_level(run({"image": frame})[0][0, 0], fitted(grey, 20, 20, antialias=antialias))


@pytest.mark.parametrize("colour_range", CHOICES["colour_range"])
@pytest.mark.parametrize(
    ("matrix", "red_share", "blue_share"), [("bt601", 0.299, 0.114), ("bt709", 0.2126, 0.0722)]
)
def test_colours_follow_the_standards(matrix, red_share, blue_share, colour_range):
    frames = Frames("yuyv", colour_matrix=matrix, colour_range=colour_range)
    frame = noise("yuyv", 64, 64)
    (image,), _ = compiled(framed(showing("uint8[1, 64, 64, 3]"), frames))({"image": frame})
    black, luma_range, chroma_range = (16, 219, 224) if colour_range == "limited" else (0, 255, 255)
    samples = frame[0].astype("float64")
    luma = np.maximum(samples[..., 0] - black, 0) / luma_range
    u, v = ((samples[:, first::2, 1].repeat(2, 1) - 128) / chroma_range for first in (0, 1))
    red = luma + 2 * (1 - red_share) * v
    blue = luma + 2 * (1 - blue_share) * u
    green = (luma - red_share * red - blue_share * blue) / (1 - red_share - blue_share)
    assert_within_a_level(image, 255 * np.stack([red, green, blue], -1).clip(0, 1))


def test_the_grey_of_yuv_is_its_luma_at_full_range():
    frame = noise("nv12", 16, 16)
    (image,), _ = compiled(framed(showing("uint8[1, 16, 16, 1]"), Frames("nv12")))({"image": frame})
    assert_within_a_level(image[..., 0], ((frame[0, :16] - 16.0) * 255 / 219).clip(0, 255))


def in_a_drivers_buffer(frame, pixels, height, rows, row_bytes):
    """A frame in planes of more rows, each of more bytes. The padding is noise."""
    lines = frame.reshape(len(frame), -1)
    planes = [(lines[:height], rows, row_bytes)]
    if pixels == "nv12":
        planes.append((lines[height:], rows // 2, row_bytes))
    elif pixels == "i420":
        chroma = lines[height:].reshape(2, height // 2, -1)
        planes += [(it, rows // 2, row_bytes // 2) for it in chroma]
    padded = []
    for plane, *shape in planes:
        padded.append(noise("grey", *shape)[0])
        padded[-1][: plane.shape[0], : plane.shape[1]] = plane
    return np.concatenate([it.ravel() for it in padded]).reshape(1, -1, row_bytes)


@pytest.mark.parametrize(
    ("pixels", "antialias"), [("rgb", False), ("yuyv", True), ("nv12", False), ("i420", True)]
)
def test_padding_is_skipped(pixels, antialias):
    network = showing("uint8[1, 20, 24, 3]")
    frames = Frames(pixels, fit="letterbox", antialias=antialias, padded=True)
    run = compiled(framed(network, frames))
    (fitting,) = fittings_for(network, {"image": frames})
    for height, width, rows, row_bytes in [(54, 70, 54, 256), (38, 10, 50, 34), (2, 2, 2, 6)]:
        (frame,) = noise(pixels, height, width)
        buffer = in_a_drivers_buffer(frame, pixels, height, rows, row_bytes)
        image, _ = run({"image": buffer, "image_size": ints(height, width)})
        expected = fitted(as_rgb(frame, pixels), 20, 24, "letterbox", antialias)
        assert_within_a_level(image[0], expected)
        np.testing.assert_array_equal(image, fit_frames(fitting, buffer, [height, width])[0])


@pytest.mark.parametrize("fit", CHOICES["fit"])
def test_the_region_leads_back_to_the_frame(fit):
    run = compiled(
        framed(showing("float[1, 40, 48, 1]"), Frames("grey", fit=fit, antialias=True, fill=0))
    )
    for height, width in [(300, 700), (701, 299)]:
        frame = np.zeros((1, height, width), "uint8")
        frame[0, height // 2 - 90 : height // 2 - 20, width // 2 + 10 : width // 2 + 100] = 255
        image, (left, top, whole_width, whole_height, x_scale, y_scale) = run({"image": frame})
        x, y = centre_of(image[0, ..., 0])
        expected = pytest.approx(centre_of(frame[0]), abs=0.5)
        assert (left + x * x_scale, top + y * y_scale) == expected
        assert (left + x / 48 * whole_width, top + y / 40 * whole_height) == expected


def centre_of(picture):
    """The centre of mass, where the first pixel reaches from 0 to 1."""
    sums = (picture.sum(axis, "float64") for axis in (0, 1))
    return tuple(np.average(np.arange(len(it)) + 0.5, weights=it) for it in sums)


def test_the_kernels_refuse_bad_frames_without_the_metadatas_rules():
    run = compiled(framed(showing("uint8[1, 8, 8, 3]"), Frames("i420", padded=True)))
    for shape, size, problem in [
        (
            (0, 8),
            (2, 2),
            "a number of rows from 1 to 65535 for the i420 frames of input 'image', found 0",
        ),
        ((7, 8), (2, 2), "'image' to have 3 rows for every 2 of an even height, found 7 rows"),
        ((6, 7), (2, 2), "an even number of bytes in a row for the i420 .* found 7"),
        ((6, 8), (6, 2), "a height from 1 to 4 for the i420 frames of input 'image', found 6"),
        ((6, 8), (-2, 2), "a height from 1 to 4 .* found -2"),
        ((6, 8), (3, 2), "an even height .* found 3"),
        ((6, 8), (2, 10), "a width from 1 to 8 .* found 10"),
        ((6, 0), (2, 2), "a width from 1 to 0 .* found 2"),
        ((6, 8), (2, 0), "a width from 1 to 8 .* found 0"),
        ((6, 8), (2, 5), "an even width .* found 5"),
    ]:
        with pytest.raises(RunError, match=problem):
            run({"image": np.zeros((1, *shape), "uint8"), "image_size": ints(*size)})
