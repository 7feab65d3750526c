//! Outputs that feed the next run.

use dlr::ErrorKind::*;
use dlr::{Artifact, CancelToken, DType, Model, RunOptions, Tensor};
use dlr_testkit::assembler::Executable;
use dlr_testkit::{expect_error, fixture};

use crate::calls::grid;
use crate::custom;
use crate::shell::Workshop;

/// Adds each `a` to a total that starts at 100.
pub fn running_total() -> Model {
    let mut model = Model::load(fixture("add")).unwrap();
    model.bind_state("sum", "b", &grid(100.0)).unwrap();
    model
}

fn add(model: &mut Model, value: f32) -> f32 {
    model.run_on([("a", &grid(value))]).unwrap().slice::<f32>(0).unwrap()[0]
}

/// Returns its inputs in that order. It has no metadata, so it takes any tensors.
pub fn shuffle(inputs: &[&str], order: &[i64]) -> Executable {
    let tuple = [&[7, 0, order.len() as i64, 9], order].concat();
    Executable::with_main(inputs, vec![tuple, vec![1, 9]])
}

pub fn scalar(value: i32) -> Tensor {
    Tensor::new(&[], &[value]).unwrap()
}

#[test]
fn every_kind_of_run_advances_it_and_a_reset_starts_anew() {
    let mut model = running_total();
    assert_eq!(add(&mut model, 1.0), 101.0);
    model.run().unwrap();
    model.run_with(&RunOptions::new().cancel_token(&CancelToken::new())).unwrap();
    model.profile().unwrap();
    assert_eq!(model.input("b").unwrap(), grid(104.0).view());
    model.reset_state().unwrap();
    assert_eq!(model.last_outputs().unwrap().get(0).unwrap(), grid(104.0).view());
    assert_eq!(add(&mut model, 2.0), 102.0);
}

#[test]
fn it_survives_clearing_and_releasing_and_can_be_saved_and_resumed() {
    let mut model = running_total();
    add(&mut model, 1.0);
    model.clear_inputs();
    model.release_memory();
    expect_error(model.run(), InputNotSet, &["\"a\""]);
    let saved = model.input("b").unwrap().to_tensor();
    assert_eq!(add(&mut model, 5.0), 106.0);
    model.set_input_tensor("b", &saved).unwrap();
    assert_eq!(add(&mut model, 1.0), 102.0);
    model.input_mut::<f32>("b", &[2, 3]).unwrap()[0] *= 2.0;
    assert_eq!(add(&mut model, 1.0), 205.0);
}

#[test]
fn a_fork_starts_anew_and_goes_its_own_way() {
    let mut model = running_total();
    add(&mut model, 1.0);
    for mut fork in [model.fork().unwrap(), model.fork_with_threads(1).unwrap()] {
        assert_eq!([add(&mut fork, 10.0), add(&mut fork, 10.0)], [110.0, 120.0]);
    }
    assert_eq!(add(&mut model, 1.0), 102.0);
}

#[test]
fn a_refused_binding_changes_nothing_and_a_second_one_replaces_the_first() {
    let mut model = Model::load(fixture("alias")).unwrap();
    let start = Tensor::new(&[4], &[1.0_f32; 4]).unwrap();
    let first = |model: &Model| model.input("x").unwrap().as_slice::<f32>().unwrap()[0];
    model.bind_state("sum", "x", &start).unwrap();
    expect_error(model.bind_state("total", "x", &start), NotFound, &["\"total\""]);
    expect_error(model.bind_state("constant", "y", &start), NotFound, &["\"y\""]);
    expect_error(model.bind_state("constant", "x", &grid(0.0)), ShapeMismatch, &["[4]", "[2, 3]"]);
    model.run().unwrap();
    model.run().unwrap();
    assert_eq!(first(&model), 21.0);
    model.bind_state("constant", "x", &start).unwrap();
    assert_eq!(first(&model), 1.0);
    model.run().unwrap();
    assert_eq!(first(&model), 10.0);

    let mut model = Model::load(fixture("reshape")).unwrap();
    let rows = Tensor::zeros(DType::F32, &[1, 6]).unwrap();
    expect_error(model.bind_state("shape", "x", &rows), TypeMismatch, &["int64", "cannot feed"]);
    expect_error(model.bind_state("reshaped", "x", &rows), ShapeMismatch, &["[?, 3]", "[?, 6]"]);
    expect_error(model.input("x"), InputNotSet, &[]);
}

#[test]
fn a_failed_or_stopped_run_leaves_it_as_it_was() {
    let mut model = Model::load(fixture("dynamic_add")).unwrap();
    model.bind_state("sum", "b", &Tensor::zeros(DType::F32, &[2]).unwrap()).unwrap();
    model.set_input("a", &[2], &[1.0_f32, 2.0]).unwrap();
    model.run().unwrap();
    let token = CancelToken::new();
    token.cancel();
    expect_error(model.run_with(&RunOptions::new().cancel_token(&token)), Cancelled, &[]);
    model.set_input("a", &[3], &[0.0_f32; 3]).unwrap();
    expect_error(model.run(), Execution, &[]);
    model.set_input("a", &[1], &[10.0_f32]).unwrap();
    assert_eq!(model.run().unwrap().slice::<f32>(0).unwrap(), [11.0, 12.0]);
}

#[test]
fn all_of_it_changes_at_once() {
    let mut model = custom::load(&shuffle(&["left", "right"], &[1, 0]));
    model.bind_state(0, "left", &scalar(1)).unwrap();
    model.bind_state("output_1", "right", &scalar(2)).unwrap();
    for [left, right] in [[2, 1], [1, 2], [2, 1]] {
        assert_eq!(model.run().unwrap().to_tensors().unwrap(), [scalar(left), scalar(right)]);
        assert_eq!(model.input("left").unwrap(), scalar(left).view());
    }
}

#[test]
fn none_of_it_changes_if_one_output_does_not_fit_its_input() {
    let metadata = r#"{"Model": {"Inputs": [{}, {}, {}, {"dtype": "int32"}]}}"#;
    let program = shuffle(&["a", "b", "last_a", "last_b"], &[0, 1]).to_bytes();
    let parts = Artifact::builder().library(fixture("add").join("compiled.so")).executable_bytes(&program);
    let mut model = Model::builder().load(&parts.metadata_bytes(metadata).open().unwrap()).unwrap();
    model.bind_state(0, "last_a", &scalar(0)).unwrap();
    model.bind_state(1, "last_b", &scalar(0)).unwrap();
    model.run_on([("a", &scalar(1)), ("b", &scalar(2))]).unwrap();
    expect_error(
        model.run_on([("a", &scalar(3)), ("b", &grid(4.0))]),
        TypeMismatch,
        &["the state \"last_b\""],
    );
    expect_error(model.last_outputs(), NotRun, &[]);
    assert_eq!(model.input("last_a").unwrap(), scalar(1).view());
    assert_eq!(model.input("last_b").unwrap(), scalar(2).view());
}

#[test]
fn an_output_that_is_not_declared_is_looked_for_in_the_run() {
    let mut model = Model::load(Workshop::with("add").after("rm compiled.meta").path("model")).unwrap();
    for name in ["sum", "output_00", "output_"] {
        expect_error(model.bind_state(name, "b", &grid(0.0)), NotFound, &["output_0, output_1"]);
    }
    model.bind_state("output_1", "b", &grid(0.0)).unwrap();
    expect_error(model.run_on([("a", &grid(1.0))]), NotFound, &["the state \"b\"", "no output 1"]);
    model.bind_state("output_0", "b", &grid(0.0)).unwrap();
    assert_eq!([add(&mut model, 1.0), add(&mut model, 1.0)], [1.0, 2.0]);
}

#[test]
fn it_may_change_shape_and_counts_against_the_memory_limit() {
    const UNIT: usize = 2 << 20;
    let artifact = Artifact::open(fixture("dynamic_add")).unwrap();
    let mut model = Model::builder().threads(1).memory_limit(7 * UNIT / 2).load(&artifact).unwrap();
    model.bind_state("sum", "b", &Tensor::new(&[1], &[1.0_f32]).unwrap()).unwrap();

    // The input and the output fit, but not a third tensor of that size.
    model.input_mut::<f32>("a", &[3 * UNIT / 8]).unwrap();
    expect_error(model.run(), OutOfMemory, &["the state \"b\""]);
    assert_eq!(model.input("b").unwrap().shape(), [1]);

    model.input_mut::<f32>("a", &[UNIT / 8]).unwrap().fill(1.0);
    model.run().unwrap();
    assert_eq!(model.input("b").unwrap().as_slice::<f32>().unwrap(), vec![2.0; UNIT / 8]);
    model.reset_state().unwrap();
    assert_eq!(model.input("b").unwrap().shape(), [1]);
}

#[test]
fn a_pool_from_an_earlier_run_does_not_keep_it_out() {
    const UNIT: usize = 2 << 20;
    let artifact = Artifact::open(fixture("dynamic_add")).unwrap();
    let mut model = Model::builder().threads(1).memory_limit(9 * UNIT / 2).load(&artifact).unwrap();
    model.input_mut::<f32>("a", &[1]).unwrap().fill(1.0);
    model.input_mut::<f32>("b", &[2 * UNIT / 4]).unwrap();
    model.run().unwrap();
    model.run().unwrap();

    // The input keeps its two units. With the pool's two, the new state would make five.
    model.bind_state("sum", "b", &Tensor::zeros(DType::F32, &[UNIT / 4]).unwrap()).unwrap();
    assert_eq!(model.run().unwrap().slice::<f32>(0).unwrap().last(), Some(&1.0));
    assert_eq!(model.run().unwrap().slice::<f32>(0).unwrap().last(), Some(&2.0));
}
