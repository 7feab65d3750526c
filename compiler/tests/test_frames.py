"""Whole compilations of networks that take frames, and the `dlr` command on what they give."""

import json
import subprocess

import cv2
import numpy as np
import onnx
import pytest
from PIL import Image

from compiler.tests.dlr_runtime import Model, RunError
from compiler.tests.frames import as_rgb, assert_within_a_level, fitted, noise, showing
from compiler.tests.harness import floats, on_onnxruntime, parsed_model
from compiler.toolkit.dlr_command import dlr_command
from dlr_compile import CompileError, Frames
from dlr_compile._cli import main
from dlr_compile._formats.cases import write_case
from dlr_compile._kernels.frames import resample
from dlr_compile._recipes.platforms import AARCH64, ARMV7, X86_64

MEAN, STD = (120, 110, 100), (60, 50, 70)


def classifier(shape="1, 3, 16, 24", opset=18):
    nodes = """
    convolved = Conv <strides = [2, 2]> (image, filters)
    active = Relu (convolved)
    y = GlobalAveragePool (active)
    """
    model = parsed_model(f"float[{shape}] image", nodes, weights={"filters": floats(16, 3, 3, 3)})
    model.opset_import[0].version = opset
    return model


def assert_classifies(folder, frame, pixels, **fit):
    """The model gives what onnxruntime makes of the image that OpenCV prepares."""
    image = (fitted(as_rgb(frame[0], pixels), 16, 24, **fit) - np.float32(MEAN)) / np.float32(STD)
    (expected,) = on_onnxruntime(classifier())({"image": image.transpose(2, 0, 1)[None]})
    # This much is one level at a single tap of the filters.
    most = 1 / min(STD)
    np.testing.assert_allclose(Model(folder)({"image": frame})[0], expected, 0, most)


def dlr(*arguments, platform=X86_64):
    command = [*dlr_command(platform), *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def assert_passes(*arguments, platform=X86_64):
    result = dlr(*arguments, platform=platform)
    assert result.returncode == 0, result.stdout + result.stderr


def samples_of(folder, *frames):
    for number, frame in enumerate(frames):
        write_case(folder, f"frame_{number}", [frame], [])
    return folder / "cases"


def test_the_command_compiles_a_network_for_nv12(tmp_path, capfd):
    onnx.save(classifier("batch, 3, height, width", opset=11), source := tmp_path / "model.onnx")
    options = "--frames image=nv12 --fit letterbox --mean 120,110,100 --std 60,50,70 --fill 7"
    options += " --dim height=16 --dim width=24"
    folder = tmp_path / "out"
    assert main([str(source), "-o", str(folder), *options.split()]) == 0
    assert "agrees with onnxruntime in 3 of 3 cases" in capfd.readouterr().err
    assert_passes("test", folder)
    assert_classifies(folder, noise("nv12", 1080, 1920), "nv12", fit="letterbox", fill=7)

    metadata = json.loads((folder / "compiled.meta").read_text())
    inputs, outputs = metadata["Model"].values()
    assert inputs == [{"name": "image", "dtype": "uint8", "shape": [None, None, None]}]
    assert outputs[1:] == [{"name": "image_region", "dtype": "float32", "shape": [6]}]
    assert metadata["Frames"][0]["pixels"] == "nv12"
    assert metadata["Provenance"]["opsets"] == {"ai.onnx": 11}

    run = Model(folder)
    for shape, problem in [
        ((1, 1621, 1920), r'% 3 == 0, found image.rows = 1621 \(axis 1 of input "image"\).*nv12'),
        ((1, 6, 5), r'% 2 == 0, found image.columns = 5 \(axis 2 of input "image"\)'),
        ((1, 0, 4), r'image.rows >= 3, found image.rows = 0 \(axis 1 of input "image"\)'),
        ((1, 6, 0), r'image.columns >= 2, found image.columns = 0 \(axis 2 of input "image"\)'),
        ((1, 3, 70000), r"image.columns <= 65535, found image.columns = 70000"),
        ((1, 6, 4, 3), r'"image".*\[1, 6, 4, 3\]'),
    ]:
        with pytest.raises(RunError, match=problem):
            run({"image": np.zeros(shape, "uint8")})


def test_a_fleet_is_calibrated_on_frames_and_runs_on_arm(compile_model, tmp_path, caplog):
    frames = [noise("yuyv", 30, 50), noise("yuyv", 61, 20), noise("yuyv", 16, 24)]
    folder = compile_model(
        classifier(),
        frames={"image": Frames("yuyv", fit="crop", antialias=True, mean=MEAN, std=STD)},
        recipe=["x86_64_v3_int8", "aarch64_fp32", "armv7_fp32"],
        calibration=samples_of(tmp_path, *frames),
    )
    assert "the largest error of int8 on 3 samples" in caplog.text
    assert caplog.text.count("the model agrees with onnxruntime") == 3
    for platform in (X86_64, AARCH64, ARMV7):
        assert_passes("test", folder, platform=platform)


@pytest.mark.parametrize("recipe", ["aarch64_fp16", "armv7_fp32"])
def test_padded_frames_on_arm(recipe, compile_model, tmp_path, caplog):
    write_case(tmp_path, "wide", [noise("i420", 48, 128), np.array([42, 100])], [])
    frames = Frames("i420", fit="letterbox", padded=True, mean=MEAN, std=STD)
    compile_model(classifier(), frames={"image": frames}, recipe=recipe, inputs=tmp_path / "cases")
    assert "the model agrees with onnxruntime" in caplog.text
    assert "differs" not in caplog.text


def test_frames_of_one_size_suit_the_graph_executor(compile_model):
    folder = compile_model(
        classifier(),
        frames={"image": Frames("rgba", mean=MEAN, std=STD)},
        dims={"image.rows": 45, "image.columns": 31},
        executor="graph",
    )
    assert_classifies(folder, noise("rgba", 45, 31), "rgba")


def test_two_inputs_take_frames_and_a_branch_reads_one(compile_model, caplog):
    nodes = """
    mean = ReduceMean <keepdims = 0> (depth)
    is_near = Greater (mean, level)
    y = If (is_near) <
        then_branch = a () => (t) { t = Identity (image) },
        else_branch = b () => (e) { e = Neg (image) }>
    """
    inputs = "float16[1, 16, 16, 3] image, float[1, 1, 8, 20] depth"
    folder = compile_model(
        parsed_model(inputs, nodes, weights={"level": np.float32(50)}),
        frames={"depth": Frames("grey"), "image": Frames("bgr", fit="crop")},
    )
    assert "agrees with onnxruntime" in caplog.text
    assert "was not checked" not in caplog.text
    frame = noise("bgr", 40, 70)
    image, *regions = Model(folder)({"image": frame, "depth": np.zeros((1, 4, 5), "uint8")})
    assert_within_a_level(-image[0], fitted(as_rgb(frame[0], "bgr"), 16, 16, "crop"))
    np.testing.assert_allclose(regions, [[15, 0, 40, 40, 2.5, 2.5], [0, 0, 5, 4, 0.25, 0.5]])


def test_the_check_blames_a_wrong_frame_kernel(compile_model, monkeypatch):
    monkeypatch.setattr(resample, "ROW_SUM_BITS", resample.ROW_SUM_BITS + 1)
    with pytest.raises(CompileError, match=r"first to differ .* node 'rgb frames' \(FitFrames\)"):
        compile_model(classifier(), frames={"image": Frames("rgb")})


@pytest.mark.parametrize(
    ("declaration", "options", "problem"),
    [
        ("float[1, 3, 8]", {}, r"images of 1 or 3 channels, as nchw or nhwc, found \[1, 3, 8\]"),
        ("float[1, 4, 8, 8]", {}, r"'image' to be images of 1 or 3 channels"),
        ("float[1, 3, 8, 8]", {"layout": "nhwc"}, r"as nhwc, found \[1, 3, 8, 8\]"),
        ("float[1, c, 8, 8]", {}, "if its channels are open, fix them with --dim"),
        ("float[1, 3, 8, 3]", {}, "add --layout nchw or --layout nhwc"),
        ("float[1, 3, h, w]", {}, "add --dim h=SIZE --dim w=SIZE"),
        ("int32[1, 3, 8, 8]", {}, "to hold floats or uint8, found int32"),
        ("uint8[1, 3, 8, 8]", {"std": 255}, "leave out --mean and --std"),
        ("float[1, 1, 8, 8]", {"mean": MEAN}, "one mean for input 'image', which has one channel"),
        ("float[1] image_region, float[1, 3, 8, 8]", {}, "needs the name 'image_region'"),
        ("float[1, 3, 8, 8]", {"fit": "pad"}, "one of stretch, letterbox, crop, found 'pad'"),
        ("float[1, 3, 8, 8]", {"mean": (1, 2)}, r"one finite number or three, found \(1, 2\)"),
        ("float[1, 3, 8, 8]", {"mean": "123"}, "one finite number or three, found '123'"),
        ("float[1, 3, 8, 8]", {"std": (1, 0, 1)}, "std to be above 0"),
        ("float[1, 3, 8, 8]", {"fill": 0.5}, "whole numbers from 0 to 255, found 0.5"),
    ],
)
def test_options_that_do_not_suit_the_network(declaration, options, problem, compile_model):
    with pytest.raises(CompileError, match=problem):
        compile_model(showing(declaration), frames={"image": Frames("rgb", **options)})


def test_unknown_names_and_samples_that_are_no_frames(compile_model, tmp_path):
    with pytest.raises(CompileError, match="expected 'image', found 'x'"):
        compile_model(classifier(), frames={"x": Frames("rgb")})
    with pytest.raises(CompileError, match=r"there are: image\.rows, image\.columns"):
        compile_model(classifier(), frames={"image": Frames("rgb")}, dims={"image.height": 2})
    with pytest.raises(CompileError, match=r"expected a dlr_compile\.Frames, found 'rgb'"):
        compile_model(classifier(), frames={"image": "rgb"})
    for sample, problem in [
        (floats(1, 3, 16, 24), r"expected uint8 \[1, \?, \?\] for input 'image', found float32"),
        (noise("grey", 6, 5), "frame_0: expected an even width for the nv12 .* 'image', found 5"),
    ]:
        inputs = samples_of(tmp_path / sample.dtype.name, sample)
        with pytest.raises(CompileError, match=problem):
            compile_model(classifier(), frames={"image": Frames("nv12")}, inputs=inputs)


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ("--fit crop", "--fit needs --frames"),
        ("--frames image=nv21", "expected INPUT=PIXELS with one of rgb,"),
        ("--frames image=rgb --mean red", "expected R,G,B or one number, found 'red'"),
        ("--frames image=rgb --std 1,nan,1", "one finite number or three"),
    ],
)
def test_bad_usage(options, problem, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["model.onnx", "-o", "out", *options.split()])
    assert problem in capsys.readouterr().err


def test_fractions_for_a_deviation_get_a_warning(compile_model, tmp_path, caplog):
    frames = {"image": Frames("rgb", mean=0.5, std=0.25)}
    with pytest.raises(CompileError, match="input_0"):  # the warning comes before the samples
        compile_model(classifier(), frames=frames, inputs=tmp_path / "none")
    assert "multiply them by 255" in caplog.text


@pytest.mark.parametrize(
    ("frames", "most_levels"),
    [
        (Frames("rgb", padded=True), 0),
        (Frames("bgr"), 0),
        (Frames("rgba"), 0),
        (Frames("grey"), 1),
        # Rounding to YUV moves a colour by up to 1.7 levels, and rounding back by half of one.
        (Frames("nv12", padded=True), 2),
        (Frames("i420", colour_matrix="bt709"), 2),
        (Frames("yuyv", colour_range="full"), 2),
    ],
    ids=lambda it: getattr(it, "pixels", ""),
)
def test_dlr_run_takes_a_photo(frames, most_levels, compile_model, tmp_path):
    folder = compile_model(showing("uint8[1, 4, 6, 3]"), frames={"image": frames})
    # Squares of one colour lose nothing by sharing their chroma.
    photo = noise("rgb", 3, 4)[0].repeat(2, 0).repeat(2, 1)
    expected = photo[:4, :6]
    if frames.pixels == "grey":
        expected = as_rgb(cv2.cvtColor(expected, cv2.COLOR_RGB2GRAY), "grey")
    height, width = {"nv12": (5, 7), "i420": (5, 6), "yuyv": (4, 7)}.get(frames.pixels, (4, 6))
    Image.fromarray(photo[:height, :width]).save(path := tmp_path / "photo.PNG")
    assert_passes("run", folder, "-i", f"image={path}", "-o", tmp_path, "--record", "photo")
    np.testing.assert_allclose(np.load(tmp_path / "0.npy")[0], 1.0 * expected, 0, most_levels)
    assert_passes("test", folder)


def test_dlr_run_turns_a_jpeg_upright_and_names_a_damaged_one(compile_model, tmp_path):
    folder = compile_model(showing("uint8[1, 4, 2, 3]"), frames={"image": Frames("rgb")})
    sideways = np.zeros((32, 64, 3), "uint8")
    sideways[:, :32] = 200
    exif = Image.Exif()
    exif[0x112] = 6  # The orientation: a quarter turn clockwise, which brings the left to the top.
    Image.fromarray(sideways).save(path := tmp_path / "photo.jpg", exif=exif)
    assert_passes("run", folder, "-i", f"image={path}", "-o", tmp_path)
    assert_within_a_level(np.load(tmp_path / "0.npy")[0, :, 0, 0], np.array([200, 200, 0, 0]))
    assert np.load(tmp_path / "1.npy")[2:4].tolist() == [32, 64]

    path.write_bytes(path.read_bytes()[:-9])
    assert "the JPEG is cut short" in dlr("run", folder, "-i", f"image={path}").stderr
    path.write_text("no photo")
    result = dlr("run", folder, "-i", f"image={path}")
    assert result.returncode == 1
    assert result.stderr.startswith(f"error: {path}: ")
