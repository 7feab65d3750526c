"""`DLRModel`, and the other names that scripts written for Amazon's package use."""

import ctypes
import logging
import pickle
import tarfile
from pathlib import Path

import numpy as np
import pytest

import dlr
from compiler.toolkit.cases import read_arrays
from dlr.api import IDLRModel
from dlr.counter import call_phone_home
from dlr.dlr_model import DLRError
from dlr.libpath import find_lib_path
from dlr.neologger import create_logger
from python.peers import amazons_package, built

ONES = np.ones((2, 3), np.float32)


def test_a_script_sees_the_same_with_the_package_or_the_library_swapped(run_python, tmp_path):
    ssd = built("ssd_mobilenet_g1")
    photo = ssd / "cases/coffee/input_0.npy"
    script = (Path(__file__).with_name("script_for_dlr.py"), ssd, photo, built("treelite"))
    original = amazons_package(tmp_path / "original", built("libdlr") / "libdlr.so")
    swapped = amazons_package(tmp_path / "swapped", Path(find_lib_path()))
    expected = run_python(*script, package=original).splitlines()
    assert expected[-1].startswith("run [float32(1, 100) writable=True")
    assert run_python(*script, package=swapped).splitlines() == expected
    assert run_python(*script).splitlines() == expected


def test_nothing_opens_a_socket_or_prints(run_python):
    program = """
import sys
events = []
sys.addaudithook(lambda event, _: events.append(event) if event.startswith("socket.") else None)
from dlr.counter.phone_home import PhoneHome
import dlr
PhoneHome.disable_feature()
PhoneHome.enable_feature()
dlr.DLRModel("graph").run({"x": [0] * 32})
print(events, PhoneHome.is_enabled(), end="")
"""
    assert run_python("-c", program) == "[] False"


def test_the_version_and_the_c_library_are_what_installers_expect(models):
    library = ctypes.CDLL(find_lib_path(str(models / "add"), use_default_dlr=False))
    assert library.GetDLRDeviceType(bytes(models / "for_gpu")) == 2
    version = ctypes.c_char_p()
    assert library.GetDLRVersion(ctypes.byref(version)) == 0
    assert version.value.decode() == dlr.__version__ == dlr.DLRModel(models / "add").get_version()
    assert int(dlr.__version__.replace(".", "")) == 1130


def test_an_archive_loads_and_its_libdlr_is_not_used(models, tmp_path):
    (tmp_path / "libdlr.so").write_text("for another machine")
    with tarfile.open(tmp_path / "model.tar.gz", "w:gz") as archive:
        archive.add(models / "add", ".")
        archive.add(tmp_path / "libdlr.so", "libdlr.so")
    (total,) = dlr.DLRModel(tmp_path / "model.tar.gz").run({"a": ONES, "b": ONES})
    assert np.array_equal(total, 2 * ONES)


def test_what_crashes_amazons_package_is_an_error_that_is_logged(models, tmp_path, caplog):
    model = dlr.DLRModel(models / "add", error_log_file=tmp_path / "log")
    with pytest.raises(DLRError, match=r'"b".* has not been set') as raised:
        model.run(ONES)
    assert isinstance(raised.value.__cause__, dlr.errors.InputNotSetError)
    assert "has not been set" in caplog.text
    assert "has not been set" in (tmp_path / "log").read_text()
    assert np.array_equal(model.run({"b": ONES})[0], 2 * ONES)


@pytest.mark.parametrize("steps", [np.int32(3), np.array(3, np.int32), np.array([3], np.int32)])
def test_a_scalar_can_be_given(models, steps):
    (y,) = dlr.DLRModel(models / "while_loop").run({"steps": steps, "x": np.zeros(16)})
    assert y.tolist() == [3] * 16


def test_a_model_of_numbers_keeps_its_tensors_though_it_takes_a_table(models):
    model = dlr.DLRModel(models / "named_columns")
    assert model.get_input_names() == ["x"]
    assert model.run(np.array([[1, 2]], "float32"))[1].tolist() == [[2, 4]]


def test_labels_are_returned(models):
    model = dlr.DLRModel(models / "table")
    assert model.get_output_dtypes() == ["json", "float32"]
    labels, _ = model.run(np.array([[0, "yes"]], dtype=object))
    assert labels.tolist() == [["zéro", 1]]


def test_a_forest_goes_to_the_vendors_library_once_that_is_named(monkeypatch):
    forest = built("treelite")
    (rows,), (expected,) = (read_arrays(forest / "cases/rows_8", it) for it in ("input", "output"))
    zeros = np.zeros((1, 4))
    np.testing.assert_array_equal(dlr.DLRModel(forest).run(rows)[0], expected)
    assert dlr.DLRModel(forest).run(zeros)[0].tolist() == [[-1 + 2 + 8]]
    monkeypatch.setenv("DLR_VENDOR_LIBRARY", str(built("libdlr") / "libdlr.so"))
    monkeypatch.setenv("DLR_ISOLATED", "1")
    np.testing.assert_allclose(dlr.DLRModel(forest).run(rows)[0], expected, rtol=1e-6)
    # libdlr 1.6 takes zeros for missing values.
    assert dlr.DLRModel(forest).run(zeros)[0].tolist() == [[-1 + 0.5 + 8]]


def test_a_refusal_names_the_variable_for_the_vendors_library(models):
    with pytest.raises(DLRError, match="set DLR_VENDOR_LIBRARY"):
        dlr.DLRModel(models / "for_gpu", "gpu")


def test_a_pickled_model_keeps_its_replaced_weights(models):
    model = dlr.DLRModel(models / "graph")
    model.run({"x": np.ones(32), "bias": [1, 2, 3, 4]})
    logits, _ = pickle.loads(pickle.dumps(model)).run(np.zeros(32))
    assert logits.tolist() == [[1, 2, 3, 4]] * 2


def test_a_scalar_is_a_list_of_one_and_a_refused_input_is_forgotten(models, tmp_path):
    model = dlr.DLRModel(models / "dynamic_add", error_log_file=tmp_path / "no folder" / "log")
    assert model.run({"a": np.ones(3), "b": 2.0})[0].tolist() == [3, 3, 3]
    with pytest.raises(DLRError, match="shape"):
        model.run({"a": np.ones((2, 2))})
    assert model.get_input("a").tolist() == [1, 1, 1]


def test_a_transposed_array_is_not_taken_by_its_number_of_elements(models):
    model = dlr.DLRModel(models / "graph")
    rows = np.arange(32).reshape(2, 2, 8)
    with pytest.raises(DLRError, match=r"\(2, 2, 8\), found \(8, 2, 2\).*another order"):
        model.run(rows.T)
    np.testing.assert_array_equal(model.run(rows[None])[0], model.run(rows)[0])


def test_a_script_can_use_the_interface_and_the_logger(models, tmp_path, capsys):
    class Stub(IDLRModel):
        @call_phone_home
        def get_version(self):
            return "0"

    assert Stub().get_version() == "0"
    with pytest.raises(NotImplementedError):
        Stub().get_input_names()
    assert isinstance(dlr.DLRModel(models / "add"), IDLRModel)

    create_logger(log_file=tmp_path / "first")
    logger = create_logger(logging.INFO, log_file=tmp_path / "second")
    logger.debug("hidden")
    logger.info("shown")
    assert (tmp_path / "first").read_text() == ""
    for written in ((tmp_path / "second").read_text(), capsys.readouterr().err):
        assert [line.split()[2:] for line in written.splitlines()] == [["INFO", "shown"]]
    create_logger(log_to_console=False)
