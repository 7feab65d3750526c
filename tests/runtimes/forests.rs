//! XGBoost's forests, as three releases of Treelite compile them.

use std::path::PathBuf;
use std::sync::LazyLock;

use dlr::{Artifact, ErrorKind, Model};
use dlr_testkit::{built, check_cases, copy_of, expect_error};

use crate::subject::{Subject, edit_metadata};

/// The releases whose libraries libdlr 1.6 runs.
static BEFORE_1: LazyLock<[PathBuf; 2]> = LazyLock::new(|| ["xgboost_0.32", "xgboost_0.93"].map(built));
static TYPED: LazyLock<PathBuf> = LazyLock::new(|| built("xgboost_1.3"));
const FORESTS: [&str; 6] = ["regression", "binary", "probabilities", "class", "quantised", "sparse"];

fn results(model: &mut Model, shape: [usize; 2], rows: &[f32]) -> (Vec<usize>, Vec<u32>) {
    model.set_input("data", &shape, rows).unwrap();
    let output = model.run().unwrap().get(0).unwrap();
    (output.shape().to_vec(), output.as_slice::<f32>().unwrap().iter().map(|it| it.to_bits()).collect())
}

/// Those from 1.3 also have a case with the exact results of Treelite's runtime, as DLR embeds from 1.10.
#[test]
fn each_release_gives_xgboosts_results() {
    for release in BEFORE_1.iter().chain([&*TYPED]) {
        for folder in FORESTS.map(|name| release.join(name)) {
            let artifact = Artifact::open(&folder).unwrap();
            let mut model = Subject::Builtin.builder().threads(1).load(&artifact).unwrap();
            check_cases(&mut model, &folder);
            check_cases(&mut model.fork_with_threads(3).unwrap(), &folder);
        }
    }
}

/// libdlr 1.6 takes every zero for a missing value, as later releases do only with `SparseInput`.
#[test]
fn the_results_are_libdlrs_bit_for_bit() {
    let special = [f32::NAN, -f32::NAN, 0.0, -0.0, f32::INFINITY, f32::NEG_INFINITY, f32::MAX, 1e-40];
    let mut random = fastrand::Rng::with_seed(1);
    // The forests were trained on multiples of 1/64, so these often equal a threshold.
    let mut value = || match random.usize(..4 * special.len()) {
        index if index < special.len() => special[index],
        _ => random.i32(-128..128) as f32 / 64.0,
    };
    for folder in BEFORE_1.iter().flat_map(|release| FORESTS.map(|name| release.join(name))) {
        let mut theirs = Subject::Libdlr.try_load(&folder).unwrap();
        let copy = copy_of(&folder);
        for (sparse_input, in_place_of_zero) in [("1", None), ("0", Some(0.5))] {
            edit_metadata(&copy, |metadata| metadata["Model"]["SparseInput"] = sparse_input.into());
            let mut ours = Subject::Builtin.try_load(&copy).unwrap();
            for shape in [[1, 12], [500, 12], [100, 5], [3, 0], [0, 12], [2, 12]] {
                let values = (0..shape[0] * shape[1]).map(|_| value());
                let rows =
                    Vec::from_iter(values.map(|it| in_place_of_zero.filter(|_| it == 0.0).unwrap_or(it)));
                let is_same = results(&mut ours, shape, &rows) == results(&mut theirs, shape, &rows);
                assert!(is_same, "{}, {shape:?}, SparseInput {sparse_input}", folder.display());
            }
        }
    }
}

#[test]
fn treelite_1_may_have_float64() {
    let folder = built("treelite_float64");
    check_cases(&mut Subject::Builtin.try_load(&folder).unwrap(), &folder);
}

#[test]
fn libdlr_1_6_lacks_treelite_1() {
    let refusal = Subject::Libdlr.try_load(TYPED.join("binary"));
    expect_error(refusal, ErrorKind::Unsupported, &["get_num_output_group", "built-in runtime"]);
}
