//! Chains of models.

use std::time::Duration;

use dlr::ErrorKind::*;
use dlr::{CancelToken, Model, Pipeline, Result, RunOptions, Tensor};
use dlr_testkit::{expect_error, fixture};

use crate::calls::grid;
use crate::custom;
use crate::state::{running_total, scalar, shuffle};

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

fn first_value(outputs: Result<dlr::Outputs>) -> f32 {
    outputs.unwrap().slice::<f32>(0).unwrap()[0]
}

#[test]
fn it_takes_inputs_as_its_first_model_does_and_answers_as_its_last() {
    let mut pipeline = chain(&["add", "device_copy"]).unwrap();
    assert_eq!(pipeline.input_info_of("b").unwrap(), &pipeline.input_info()[1]);
    assert_eq!(pipeline.output_info_of(0).unwrap().name(), "doubled");
    expect_error(pipeline.output_info_of("sum"), NotFound, &["doubled"]);
    assert_eq!(first_value(pipeline.run_on([("a", &grid(1.0)), ("b", &grid(2.0))])), 6.0);
    expect_error(pipeline.set_inputs([("a", &grid(5.0)), ("x", &grid(5.0))]), NotFound, &["\"x\""]);
    assert_eq!(pipeline.input("a").unwrap(), grid(1.0).view());
    pipeline.set_input_array("b", &ndarray::Array2::from_elem((3, 2), 4.0_f32).t()).unwrap();
    assert_eq!(first_value(pipeline.run()), 10.0);

    pipeline.clear_inputs();
    pipeline.release_memory();
    assert!(pipeline.stages().iter().all(|stage| stage.memory().unwrap().held_bytes() == 0));
    expect_error(pipeline.last_outputs(), NotRun, &[]);
    expect_error(pipeline.run(), InputNotSet, &["stage 0", "\"a\""]);
}

#[test]
fn a_run_is_stopped_in_any_stage() {
    let source = custom::load(&shuffle(&["steps", "x"], &[0, 1]));
    let mut pipeline = Pipeline::new([source, Model::load(fixture("while_loop")).unwrap()]).unwrap();
    pipeline.set_input("steps", &[], &[i32::MAX]).unwrap();
    pipeline.set_input("x", &[16], &[0.0_f32; 16]).unwrap();
    let soon = RunOptions::new().timeout(Duration::from_millis(20));
    expect_error(pipeline.run_with(&soon), DeadlineExceeded, &["stage"]);
    let token = CancelToken::new();
    let options = RunOptions::new().cancel_token(&token);
    token.cancel();
    expect_error(pipeline.run_with(&options), Cancelled, &["stage 0"]);
    token.reset();
    pipeline.set_input("steps", &[], &[3]).unwrap();
    assert_eq!(first_value(pipeline.run_with(&options)), 3.0);
}

#[test]
fn each_stage_keeps_its_state_and_a_fork_starts_anew() {
    let mut pipeline = Pipeline::new([running_total(), running_total()]).unwrap();
    let add_one = |pipeline: &mut Pipeline| first_value(pipeline.run_on([("a", &grid(1.0))]));
    assert_eq!([add_one(&mut pipeline), add_one(&mut pipeline)], [201.0, 303.0]);
    assert_eq!(add_one(&mut pipeline.fork().unwrap()), 201.0);
    let mut fork = pipeline.fork_with_threads(3).unwrap();
    assert!(fork.stages().iter().all(|stage| stage.threads() == Some(3)));
    assert_eq!(add_one(&mut fork), 201.0);
    pipeline.clear_inputs();
    assert_eq!(add_one(&mut pipeline), 406.0);
    pipeline.reset_state().unwrap();
    assert_eq!(add_one(&mut pipeline), 201.0);
}

#[test]
fn an_output_that_is_only_state_stays_out_of_the_chain() {
    let mut delay = custom::load(&shuffle(&["now", "before"], &[0, 1]));
    delay.bind_state(0, "before", &scalar(0)).unwrap();
    let mut pipeline = Pipeline::new([delay, custom::load(&shuffle(&["x"], &[0]))]).unwrap();
    for (now, before) in [(5, 0), (6, 5)] {
        assert_eq!(pipeline.run_on([("now", &scalar(now))]).unwrap().to_tensors().unwrap(), [scalar(before)]);
    }
}

#[test]
fn a_failure_in_a_later_stage_leaves_the_state_of_an_earlier_one() {
    let filled = |value| Tensor::new(&[16, 8], &[value; 128]).unwrap();
    let mut remember = custom::load(&shuffle(&["x", "last"], &[0]));
    remember.bind_state(0, "last", &filled(0.0_f32)).unwrap();
    let mut pipeline = Pipeline::new([remember, Model::load(fixture("worker_failure")).unwrap()]).unwrap();
    assert_eq!(first_value(pipeline.run_on([("x", &filled(1.0))])), 2.0);
    expect_error(pipeline.run_on([("x", &filled(-1.0))]), Execution, &["stage 1", "negative"]);
    assert_eq!(pipeline.input("last").unwrap(), filled(1.0).view());
}
