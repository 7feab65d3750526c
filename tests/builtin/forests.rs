//! Treelite's interfaces, on libraries that are written here in C. `tests/runtimes` has real ones.

use std::ffi::OsStr;
use std::time::Duration;
use std::{fs, thread};

use dlr::ErrorKind::{Cancelled, DeadlineExceeded, InvalidModel, OutOfMemory, ShapeMismatch, Unsupported};
use dlr::{Allocator, Artifact, CancelToken, Model, ModelKind, RunOptions, Runtime};
use dlr_testkit::{expect_error, link_c};
use serde_json::{Value, json};
use tempfile::TempDir;

const NAN: f32 = f32::NAN;

/// The parts of a library of three features that are alike in all releases. `VALUE` is a feature's value, or
/// 100 if it is missing.
const PRELUDE: &str = r#"
#include <stddef.h>
union Entry { int missing; NUMBER fvalue; int qvalue; };
#define VALUE(n) (data[n].missing == -1 ? 100 : data[n].fvalue)
#define PREDICT NUMBER predict(union Entry *data, int pred_margin)
#define PREDICT_MULTICLASS size_t predict_multiclass(union Entry *data, int pred_margin, NUMBER *result)
size_t get_num_feature(void) { return 3; }
"#;
const SUM: &str = "PREDICT { return pred_margin ? -1 : VALUE(0) + VALUE(1) + VALUE(2); }";
const EACH: &str =
    "PREDICT_MULTICLASS { for (int n = 0; n < 3; n++) result[n] = VALUE(n); return pred_margin ? 0 : 3; }";

#[derive(Clone, Copy, Debug)]
enum Release {
    Before1,
    Float32,
    Float64,
}

const RELEASES: [Release; 3] = [Release::Before1, Release::Float32, Release::Float64];

fn library(source: &str, flags: &[&dyn AsRef<OsStr>]) -> TempDir {
    let folder = TempDir::new().unwrap();
    link_c(source, &folder.path().join("compiled.so"), flags);
    folder
}

fn typed(classes: usize, thresholds: &str, leaves: &str) -> String {
    format!(
        "size_t get_num_class(void) {{ return {classes}; }}
        const char *get_threshold_type(void) {{ return \"{thresholds}\"; }}
        const char *get_leaf_output_type(void) {{ return \"{leaves}\"; }}"
    )
}

fn forest(release: Release, classes: usize, predict: &str) -> TempDir {
    let (number, queries) = match release {
        Release::Before1 => ("float", format!("size_t get_num_output_group(void) {{ return {classes}; }}")),
        Release::Float32 => ("float", typed(classes, "float32", "float32")),
        Release::Float64 => ("double", typed(classes, "float64", "float64")),
    };
    library(&format!("{PRELUDE}{queries}\n{predict}"), &[&format!("-DNUMBER={number}")])
}

fn on_threads(threads: usize, folder: &TempDir) -> Model {
    Model::builder().threads(threads).load(&Artifact::open(folder).unwrap()).unwrap()
}

#[track_caller]
fn predict(model: &mut Model, shape: [usize; 2], rows: &[f32]) -> (Vec<usize>, Vec<f32>) {
    model.set_input("data", &shape, rows).unwrap();
    let output = model.run().unwrap().get(0).unwrap();
    (output.shape().to_vec(), output.to_vec().unwrap())
}

#[test]
fn nan_and_absent_columns_are_missing() {
    for release in RELEASES {
        let mut model = Model::load(forest(release, 3, EACH)).unwrap();
        assert_eq!(model.artifact().kind(), ModelKind::Treelite);
        // The second NaN has the very bits that mark a missing value.
        let rows = [1.0, NAN, 0.0, f32::from_bits(u32::MAX), f32::INFINITY, -1e-40];
        let expected = vec![1.0, 100.0, 0.0, 100.0, f32::INFINITY, -1e-40];
        assert_eq!(predict(&mut model, [2, 3], &rows), (vec![2, 3], expected), "{release:?}");
        assert_eq!(predict(&mut model, [2, 1], &[5.0, 6.0]).1, [5.0, 100.0, 100.0, 6.0, 100.0, 100.0]);
        assert_eq!(predict(&mut model, [2, 0], &[]), (vec![2, 3], vec![100.0; 6]));
        assert_eq!(predict(&mut model, [0, 3], &[]), (vec![0, 3], vec![]));

        let mut model = Model::load(forest(release, 1, SUM)).unwrap();
        assert_eq!(predict(&mut model, [2, 2], &[1.0, 2.0, NAN, 4.0]), (vec![2, 1], vec![103.0, 204.0]));
    }
}

#[test]
fn a_forest_in_float64_computes_in_it() {
    let mut model = Model::load(forest(Release::Float64, 1, SUM)).unwrap();
    assert_eq!(predict(&mut model, [1, 3], &[1e10, 1.0, -1e10]).1, [1.0]);
}

#[test]
fn only_the_string_1_makes_zeros_missing() {
    let folder = forest(Release::Float32, 3, EACH);
    let load = |value: Value| {
        let metadata = json!({"Model": {"SparseInput": value}});
        fs::write(folder.path().join("compiled.meta"), metadata.to_string()).unwrap();
        Model::load(&folder)
    };
    for (value, zero) in [("1", 100.0), ("0", 0.0), ("true", 0.0)] {
        let found = predict(&mut load(value.into()).unwrap(), [2, 3], &[0.0, -0.0, 1e-40, NAN, 1.0, 0.0]).1;
        assert_eq!(found, [zero, zero, 1e-40, 100.0, 1.0, zero], "{value}");
    }
    expect_error(load(1.into()), InvalidModel, &["Model.SparseInput", "not a string"]);
}

#[test]
fn a_library_may_overwrite_its_row_and_use_every_result() {
    // It quantises the values in place, and then picks the class whose bin is the highest.
    let source = "PREDICT_MULTICLASS {
        for (int n = 0; n < 3; n++) if (data[n].missing != -1) data[n].qvalue = data[n].fvalue;
        int best = 0;
        for (int n = 0; n < 3; n++) if ((result[n] = data[n].qvalue) > result[best]) best = n;
        result[0] = best;
        return 1;
    }";
    for release in RELEASES {
        let mut model = Model::load(forest(release, 3, source)).unwrap();
        let rows = [1.5, 2.5, 9.5, 3.5, 1.5, NAN, 1.5, 2.5, 0.5];
        assert_eq!(predict(&mut model, [3, 3], &rows), (vec![3, 1], vec![2.0, 0.0, 1.0]), "{release:?}");
        assert_eq!(model.run().unwrap().slice::<f32>(0).unwrap(), [2.0, 0.0, 1.0]);
        assert_eq!(predict(&mut model, [0, 3], &[]).0, [0, 1]);
    }
}

#[test]
fn too_many_columns_fail_only_that_run() {
    let mut model = Model::load(forest(Release::Before1, 1, SUM)).unwrap();
    for rows in [0, 1] {
        model.input_mut::<f32>("data", &[rows, 4]).unwrap();
        expect_error(model.run(), ShapeMismatch, &["\"data\"", "at most 3 columns", "found 4"]);
    }
    assert_eq!(predict(&mut model, [1, 3], &[1.0, 2.0, 3.0]).1, [6.0]);
}

#[test]
fn each_row_keeps_its_place_on_any_number_of_threads_and_forks() {
    let model = on_threads(1, &forest(Release::Float32, 3, EACH));
    let forks = [1, 2, 5].map(|threads| model.fork_with_threads(threads).unwrap());
    assert_eq!(forks.each_ref().map(Model::threads), [1, 2, 5].map(Some));
    drop(model);
    thread::scope(|scope| {
        for mut fork in forks {
            scope.spawn(move || {
                for (rows, columns) in [(3001, 3), (1, 3), (1000, 2), (33, 1), (129, 3)] {
                    let input: Vec<_> = (0..rows * columns).map(|index| index as f32).collect();
                    let padded = |row: &[f32]| [row, &[100.0; 3][columns..]].concat();
                    let expected: Vec<_> = input.chunks(columns).flat_map(padded).collect();
                    assert_eq!(predict(&mut fork, [rows, columns], &input), (vec![rows, 3], expected));
                }
            });
        }
    });
}

#[test]
fn many_rows_are_shared_among_threads() {
    // The first row waits for the last, which only another thread can reach.
    let source = "static volatile int is_last_done;
        PREDICT {
            if (VALUE(0) == 2) is_last_done = 1;
            for (long long patience = 1LL << 35; VALUE(0) == 1 && !is_last_done; ) if (!patience--) return -1;
            return VALUE(0);
        }";
    let mut rows = [0.0; 1000];
    (rows[0], rows[999]) = (1.0, 2.0);
    assert_eq!(predict(&mut on_threads(2, &forest(Release::Before1, 1, source)), [1000, 1], &rows).1, rows);
}

#[test]
fn a_long_run_stops_between_rows() {
    let folder =
        forest(Release::Before1, 1, "PREDICT { for (volatile int n = 0; n < 1 << 17; n++); return 7; }");
    for threads in [1, 2] {
        let mut model = on_threads(threads, &folder);
        model.set_input::<f32>("data", &[1 << 20, 0], &[]).unwrap();
        let soon = Duration::from_millis(10);
        expect_error(model.run_with(&RunOptions::new().timeout(soon)), DeadlineExceeded, &[]);
        let token = CancelToken::new();
        thread::scope(|scope| {
            scope.spawn(|| {
                thread::sleep(soon);
                token.cancel();
            });
            expect_error(model.run_with(&RunOptions::new().cancel_token(&token)), Cancelled, &[]);
        });
        assert_eq!(predict(&mut model, [2, 0], &[]).1, [7.0; 2]);
    }
}

#[test]
fn memory_is_counted_reused_and_limited() {
    let artifact = Artifact::open(forest(Release::Float32, 3, EACH)).unwrap();
    for allocator in [Allocator::Pooled, Allocator::Naive] {
        let builder = Model::builder().threads(2).allocator(allocator).memory_limit(20_000);
        let mut model = builder.load(&artifact).unwrap();
        assert_eq!(model.allocator(), Some(allocator));
        predict(&mut model, [1000, 1], &[0.0; 1000]);
        let first = model.memory().unwrap();
        predict(&mut model, [1000, 1], &[0.0; 1000]);
        let second = model.memory().unwrap();
        if allocator == Allocator::Pooled {
            assert_eq!(second, first);
            assert_eq!(second.held_bytes(), 4000 + second.pooled_bytes());
        } else {
            assert_eq!((second.held_bytes(), second.pooled_bytes()), (4000 + 12_000, 0));
        }
        model.set_input::<f32>("data", &[2000, 0], &[]).unwrap();
        expect_error(model.run(), OutOfMemory, &["24000 bytes"]);
        assert_eq!(predict(&mut model, [1, 1], &[1.0]).1, [1.0, 100.0, 100.0]);
        model.clear_inputs();
        model.release_memory();
        assert_eq!(model.memory().unwrap().held_bytes(), 0);
    }
}

#[test]
fn a_profile_has_one_call_for_all_the_rows() {
    let mut model = Model::load(forest(Release::Float32, 3, EACH)).unwrap();
    model.make_up_inputs(&[("data.0", 100)]).unwrap();
    let profile = model.profile().unwrap();
    assert_eq!(Vec::from_iter(profile.calls().iter().map(|call| call.name())), ["predict_multiclass"]);
    assert_eq!(model.last_outputs().unwrap().get(0).unwrap().shape(), [100, 3]);
}

#[test]
fn a_library_that_our_loader_cannot_take_goes_to_the_systems() {
    let folder =
        forest(Release::Before1, 1, "int getpid(void); PREDICT { return VALUE(0) + (getpid() > 0); }");
    #[cfg(system_loader)]
    assert_eq!(predict(&mut Model::load(&folder).unwrap(), [1, 1], &[2.0]).1, [3.0]);
    #[cfg(not(system_loader))]
    expect_error(Model::load(&folder), Unsupported, &["compiled.so", "imports getpid"]);
}

#[test]
fn another_interface_is_refused_before_any_code_runs() {
    let trap = "__attribute__((constructor)) static void start(void) { __builtin_trap(); }";
    let tl2cgen = "get_num_target get_num_class get_threshold_type get_leaf_output_type predict";
    for (functions, cause) in [
        (tl2cgen, "TL2cgen 1.0"),
        ("predict", "get_num_class or get_num_output_group"),
        ("get_num_output_group predict_margin", "predict or predict_multiclass"),
        ("get_num_class get_threshold_type predict", "get_leaf_output_type"),
    ] {
        let names = functions.split(' ').chain(["get_num_feature"]);
        let source = String::from_iter(names.map(|name| format!("void {name}(void) {{}}\n")));
        let artifact = Artifact::open(library(&format!("{source}{trap}"), &[])).unwrap();
        assert_eq!(artifact.kind(), ModelKind::Treelite);
        expect_error(Runtime::builtin().supports(&artifact), Unsupported, &[cause, "0.32 to 3.9"]);
        expect_error(Model::builder().load(&artifact), Unsupported, &[cause]);
    }
}

#[test]
fn what_a_library_says_of_itself_is_checked() {
    let load = |classes, predict| Model::load(forest(Release::Before1, classes, predict));
    expect_error(load(0, SUM), InvalidModel, &["get_num_output_group", "found 0"]);
    expect_error(load(3, SUM), InvalidModel, &["lacks", "predict_multiclass"]);
    expect_error(load(2, "PREDICT_MULTICLASS { return 3; }"), InvalidModel, &["from 1 to 2", "found 3"]);
    let source = format!("{PRELUDE}{}{SUM}", typed(1, "float32", "uint32"));
    expect_error(Model::load(library(&source, &[&"-DNUMBER=float"])), Unsupported, &["uint32 leaves"]);
}
