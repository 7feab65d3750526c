"""`dlr.Model`."""

import gc
import json
import pickle
import platform
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from types import MappingProxyType

import numpy as np
import pandas as pd
import pytest

import dlr
from compiler.toolkit.cases import read_arrays
from dlr import errors
from dlr._arrays import plain
from python.peers import built, link_fixture

GRID = np.arange(6, dtype=np.float32).reshape(2, 3)
ENDLESS = {"steps": 2**31 - 1, "x": np.zeros(16, np.float32)}


def check_case(model, case):
    names = [info.name for info in model.inputs]
    outputs = model.run(dict(zip(names, read_arrays(case, "input"), strict=True)))
    assert list(outputs) == [info.name for info in model.outputs]
    stated = case / "tolerances.json"
    # Without its own, a case has those of `dlr test`.
    tolerances = json.loads(stated.read_text()) if stated.exists() else {"rtol": 1e-4, "atol": 1e-4}
    for found, expected in zip(outputs.values(), read_arrays(case, "output"), strict=True):
        if expected.dtype.kind == "f":
            np.testing.assert_allclose(found, expected, **tolerances, strict=True)
        else:
            assert (found.shape, found.tobytes()) == (expected.shape, expected.tobytes())
            assert found.dtype == expected.dtype or found.dtype.name == "bfloat16"


@pytest.mark.parametrize(
    "name", ["dense_softmax", "dtypes", "empty", "graph", "relax_dense_softmax"]
)
@pytest.mark.parametrize("isolated", [False, True])
def test_the_results_are_tvms(models, name, isolated):
    model = dlr.Model(models / name, isolated=isolated)
    cases = list((models / name / "cases").iterdir())
    assert cases
    for case in cases:
        check_case(model, case)


def test_a_model_describes_itself(models):
    model = dlr.Model(models / "dense_softmax", threads=3)
    assert model.inputs == [dlr.TensorInfo("x", "float32", (None, 16))]
    assert (model.threads, model.fork().threads, model.fork(threads=1).threads) == (3, 3, 1)
    bare = dlr.Model(models / "bare_add")
    assert (bare.inputs[1], bare.outputs) == (dlr.TensorInfo("b", None, None), None)
    assert list(bare.run({"a": GRID, "b": GRID})) == ["output_0"]


def unaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


@pytest.mark.parametrize(
    "form",
    [
        np.asfortranarray,
        unaligned,
        np.ndarray.tolist,
        lambda array: array.astype(int).tolist(),
        lambda array: array.astype(">f4"),
        lambda array: np.repeat(array, 2, axis=1)[:, ::2],
    ],
)
def test_an_input_may_lie_in_memory_as_it_likes(models, form):
    outputs = dlr.Model(models / "add").run(MappingProxyType({"a": form(GRID), "b": GRID}))
    assert np.array_equal(outputs["sum"], 2 * GRID)


def test_a_returned_array_never_changes(models):
    model = dlr.Model(models / "alias")
    x = np.ones(4, np.float32)
    first = model.run({"x": x})
    x[:] = 7
    first["constant"][:] = 0
    first["sum"][:] = 0
    assert model.run({"x": x})["sum"].tolist() == [17, 27, 37, 47]
    del model
    gc.collect()
    assert first["same_input"].tolist() == [1] * 4
    assert first["sum_again"].tolist() == [11, 21, 31, 41]


@pytest.mark.parametrize(
    ("inputs", "kind", "words"),
    [
        (
            {"b": GRID.astype(np.float64)},
            errors.TypeMismatchError,
            "expected float32, found float64",
        ),
        ({"b": np.array(["six"])}, errors.TypeMismatchError, 'input "b".*<U3'),
        ({"b": None}, errors.TypeMismatchError, 'input "b".*object'),
        ({"b": GRID.T}, errors.ShapeMismatchError, r"\[3, 2\]"),
        ({"b": [[1, 2, 3], [4]]}, errors.ShapeMismatchError, 'input "b"'),
        ({"b": [[1e39] * 3] * 2}, errors.TypeMismatchError, "expected float32"),
        ({"c": GRID}, errors.NotFoundError, '"c"'),
    ],
)
def test_a_rejected_input_changes_nothing(models, inputs, kind, words):
    model = dlr.Model(models / "add")
    model.run({"a": GRID, "b": GRID})
    with pytest.raises(kind, match=words):
        model.run({"a": 0 * GRID, **inputs})
    assert np.array_equal(model.run()["sum"], 2 * GRID)


@pytest.mark.parametrize("steps", [2.5, 2**31])
def test_a_number_is_not_cut_to_fit(models, steps):
    with pytest.raises(TypeError, match="expected int32"):
        dlr.Model(models / "while_loop").run({**ENDLESS, "steps": steps})


@pytest.mark.parametrize(
    ("name", "options", "kind"),
    [
        ("missing", {}, errors.IoError),
        ("for_gpu", {}, errors.UnsupportedError),
        ("add", {"device": "cuda"}, errors.UnsupportedError),
        ("bare_add", {"verify": True}, errors.IntegrityError),
        ("add", {"runtime": "libdlr"}, errors.LibraryError),
        ("add", {"runtime": "libtvm"}, errors.InvalidArgumentError),
        ("add", {"runtime": "fastest"}, errors.InvalidArgumentError),
        ("add", {"allocator": "fastest"}, errors.InvalidArgumentError),
        ("add", {"threads": -1}, errors.InvalidArgumentError),
        ("add", {"threads": 5000}, errors.LimitExceededError),
    ],
)
def test_a_failed_load_says_of_which_kind(models, name, options, kind):
    with pytest.raises(kind):
        dlr.Model(models / name, **options)


def test_damage_is_found_unless_the_check_is_turned_off(models, tmp_path, monkeypatch):
    folder = shutil.copytree(models / "graph", tmp_path / "graph")
    with (folder / "compiled_model.json").open("a") as graph:
        graph.write(" ")
    with pytest.raises(errors.IntegrityError, match=r"compiled_model\.json differs"):
        dlr.Model(folder)
    with pytest.raises(dlr.api.DLRError, match=r"compiled_model\.json differs"):
        dlr.DLRModel(folder)
    assert dlr.Model(folder, verify=False).inputs == dlr.Model(models / "graph").inputs
    monkeypatch.setenv("DLR_VERIFY", "0")
    assert dlr.DLRModel(folder).has_metadata()


def test_a_failed_run_says_of_which_kind(models):
    model = dlr.Model(models / "worker_failure")
    with pytest.raises(errors.InputNotSetError):
        model.run()
    with pytest.raises(errors.ExecutionError, match="x must not be negative"):
        model.run({"x": -np.ones((16, 8), np.float32)})
    limited = dlr.Model(models / "dense_softmax", memory_limit=1 << 20, allocator="naive")
    with pytest.raises(MemoryError, match="1048576"):
        limited.run({"x": np.zeros((1 << 15, 16), np.float32)})


def test_a_vendors_library_can_be_chosen(models):
    library = built("libdlr") / "libdlr.so"
    model = dlr.Model(models / "add", runtime="libdlr", library=library, isolated=True)
    assert model.threads is None
    assert np.array_equal(model.run({"a": GRID, "b": GRID})["sum"], 2 * GRID)


@pytest.mark.parametrize("timeout", [0.01, -1])
def test_a_run_has_a_deadline(models, timeout):
    model = dlr.Model(models / "while_loop")
    with pytest.raises(errors.DeadlineExceededError):
        model.run(ENDLESS, timeout=timeout)
    assert model.run({"steps": 2}, timeout=float("inf"))["y"][0] == 2


def test_another_thread_gets_the_gil_and_can_cancel(models):
    token = dlr.CancelToken()
    threading.Timer(0.05, token.cancel).start()
    with pytest.raises(errors.CancelledError):
        dlr.Model(models / "while_loop").run(ENDLESS, cancel=token, timeout=60)
    assert token.cancelled
    token.reset()
    assert not token.cancelled


@pytest.mark.parametrize("share", [lambda model: model, dlr.Model.fork])
def test_each_thread_gets_the_results_of_its_own_inputs(models, share):
    model = dlr.Model(models / "while_loop")

    def count(steps):
        own = share(model)
        return {own.run({**ENDLESS, "steps": steps})["y"][0] for _ in range(200)}

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(count, [100, 200, 300, 400])) == [{100}, {200}, {300}, {400}]


@pytest.mark.parametrize(
    "table",
    [
        '[[0, "yes"], [null, "no"], ["-inf", 1]]',
        b'\xef\xbb\xbf[[0, "yes"],\r\n[null, "no"],\r\n["-inf", 1]]',
        [[np.float32(0), "yes"], (float("nan"), "no"), [-np.inf, 1]],
        np.array([[0, "yes"], [None, "no"], ["-inf", 1]]),
    ],
)
def test_a_table_gives_labels(models, table):
    model = dlr.Model(models / "table")
    assert model.takes_table
    outputs = model.run(table=table)
    assert outputs["positions"].tolist() == [["zéro", 1]]
    assert outputs["doubled"].tolist() == [[0, 2], [-2, -2], [-np.inf, -2]]


def test_a_ragged_row_is_named(models):
    with pytest.raises(errors.ShapeMismatchError, match="row 1"):
        dlr.Model(models / "table").run(table=[[1, "yes"], [2]])


def test_a_cell_that_json_lacks_is_named(models):
    with pytest.raises(errors.TypeMismatchError, match=r"row 1, column 0.*found bytes"):
        dlr.Model(models / "table").run(table=[[1, "yes"], [b"2", "no"]])


def test_named_columns_may_come_in_any_order(models):
    frame = pd.DataFrame({"b": pd.array([2, None], "Int64"), "more": "text", "a": [1.5, 3]})
    records = [{"b": np.int64(2), "a": 1.5}, {"a": 3, "b": np.nan}]
    for table in (frame, records, pd.DataFrame([[1.5, 2], [3, None]])):
        doubled = dlr.Model(models / "named_columns").run(table=table)["doubled"]
        np.testing.assert_array_equal(doubled, [[3, 4], [6, np.nan]])


def test_a_model_without_names_takes_a_frame_in_order(models):
    outputs = dlr.Model(models / "table_only").run(table=pd.DataFrame({"b": [1], "a": [2]}))
    assert outputs["doubled"].tolist() == [[2, 4]]


def test_a_masked_cell_is_missing(models):
    outputs = dlr.Model(models / "table_only").run(table=np.ma.array([[1.0, 2.0]], mask=[[0, 1]]))
    np.testing.assert_array_equal(outputs["doubled"], [[2, np.nan]])


@pytest.mark.parametrize(
    ("numbers", "dtype"),
    [
        ([1, 0], "bool"),
        ([2**63 + 1, 1], "uint64"),
        ([3.0], "int8"),
        ([], "int32"),
        ([-2], "float16"),
    ],
)
def test_numbers_that_fit_take_the_inputs_dtype(numbers, dtype):
    array = plain("x", numbers, dtype)
    assert (array.dtype, array.tolist()) == (dtype, numbers)


def test_inputs_need_their_names(models):
    with pytest.raises(errors.InvalidArgumentError, match=r"dict.*found ndarray"):
        dlr.Model(models / "add").run(GRID)


def test_outputs_that_share_a_name_are_all_returned(tmp_path):
    inputs = [{"name": "x", "dtype": "float32", "shape": [4]}]
    described = {"Inputs": inputs, "Outputs": [{"name": "y"}] * 4}
    model = dlr.Model(link_fixture("alias", tmp_path / "alias", Model=described))
    assert list(model.run({"x": [1] * 4})) == ["y", "y_1", "y_2", "y_3"]


class Detector(dlr.Model):
    threshold = None


def test_a_subclass_survives_a_fork_and_a_pickle(models):
    model = Detector(models / "add")
    model.threshold = 0.5
    for copy in (model.fork(), pickle.loads(pickle.dumps(model))):
        assert (type(copy), copy.threshold) == (Detector, 0.5)
        assert np.array_equal(copy.run({"a": GRID, "b": GRID})["sum"], 2 * GRID)


def test_a_pickled_model_has_the_outputs_of_the_version_that_it_finds(models, tmp_path):
    folder = shutil.copytree(models / "add", tmp_path / "model")
    pickled = pickle.dumps(dlr.Model(folder))
    metadata = folder / "compiled.meta"
    metadata.write_text(metadata.read_text().replace('"sum"', '"total"'))
    assert list(pickle.loads(pickled).run({"a": GRID, "b": GRID})) == ["total"]


def test_a_fleet_gives_its_best_variant_or_the_one_that_is_named(models, tmp_path):
    shutil.copytree(models / "add", tmp_path / "build")
    shutil.copy(models / "add/compiled.meta", tmp_path)
    entry = {"precision": "fp32", "needs": [], "weights": []}
    entry |= {"library": "build/compiled.so", "executable": "build/code.ro"}
    architectures = {"foreign": "vax", "best": platform.machine(), "other": platform.machine()}
    variants = [{**entry, "recipe": name, "architecture": it} for name, it in architectures.items()]
    (tmp_path / "compiled.variants").write_text(json.dumps({"version": 1, "variants": variants}))

    assert (dlr.Model(tmp_path).recipe, dlr.Model(models / "add").recipe) == ("best", None)
    model = dlr.Model(tmp_path, recipe="other")
    for copy in (model, model.fork(), pickle.loads(pickle.dumps(model))):
        assert copy.recipe == "other"
        assert np.array_equal(copy.run({"a": GRID, "b": GRID})["sum"], 2 * GRID)
    with pytest.raises(errors.UnsupportedError, match="foreign needs vax"):
        dlr.Model(tmp_path, recipe="foreign")
    with pytest.raises(errors.NotFoundError, match="no variant is named"):
        dlr.Model(tmp_path, recipe="none")
