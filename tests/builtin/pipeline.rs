//! Chains of models.

use dlr::ErrorKind::*;
use dlr::{Model, Pipeline, Result};
use dlr_testkit::{expect_error, fixture};

fn chain(names: &[&str]) -> Result<Pipeline> {
    Pipeline::new(names.iter().map(|name| Model::load(fixture(name)).unwrap()))
}

#[test]
fn neighbours_must_agree_when_the_pipeline_is_made() {
    expect_error(chain(&[]), InvalidArgument, &[]);
    expect_error(chain(&["add", "add"]), ShapeMismatch, &["stages 0 and 1", "expected 2", "found 1"]);
    expect_error(
        chain(&["add", "device_copy", "list"]),
        TypeMismatch,
        &["stages 1 and 2", "float32", "int32"],
    );
    expect_error(chain(&["add", "alias"]), ShapeMismatch, &["[2, 3]", "[4]"]);
    expect_error(chain(&["dense_softmax", "dense_softmax"]), ShapeMismatch, &["[?, 8]", "[?, 16]"]);
}

#[test]
fn dynamic_dimensions_are_checked_in_each_run() {
    let mut pipeline = chain(&["dynamic_add", "alias"]).unwrap();
    pipeline.set_input("b", &[1], &[1.0_f32]).unwrap();
    for _ in 0..2 {
        pipeline.set_input("a", &[4], &[1.0_f32; 4]).unwrap();
        assert_eq!(pipeline.run().unwrap().slice::<f32>("sum").unwrap(), [12.0, 22.0, 32.0, 42.0]);
        pipeline.set_input("a", &[5], &[1.0_f32; 5]).unwrap();
        expect_error(pipeline.run(), ShapeMismatch, &["stage 1", "[4]", "[5]"]);
        expect_error(pipeline.last_outputs(), NotRun, &[]);
    }
}
