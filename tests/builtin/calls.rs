//! Running in one call, and asking a model about itself.

use std::collections::HashMap;

use dlr::ErrorKind::*;
use dlr::{Artifact, DType, Model, Tensor, TensorView};
use dlr_testkit::{check_cases, expect_error, fixture};

use crate::shell::Workshop;

pub fn grid(value: f32) -> Tensor {
    Tensor::new(&[2, 3], &[value; 6]).unwrap()
}

#[test]
fn inputs_come_by_name_or_position_from_any_collection() {
    let mut model = Model::load(fixture("add")).unwrap();
    let sum = |outputs: dlr::Result<dlr::Outputs>| outputs.unwrap().slice::<f32>("sum").unwrap()[5];
    assert_eq!(sum(model.run_on([("a", &grid(1.0)), ("b", &grid(2.0))])), 3.0);
    assert_eq!(sum(model.run_on([(1, &grid(10.0))])), 11.0);
    assert_eq!(sum(model.run_on([grid(4.0), grid(5.0)].iter().enumerate())), 9.0);
    let by_name = HashMap::from([("a".to_owned(), grid(6.0)), ("b".to_owned(), grid(7.0))]);
    assert_eq!(sum(model.run_on(&by_name)), 13.0);
    let unaligned = [&[0], grid(20.0).as_bytes()].concat();
    assert_eq!(
        sum(model.run_on([("a", TensorView::from_bytes(DType::F32, &[2, 3], &unaligned[1..]).unwrap())])),
        27.0
    );
    let eights = grid(8.0);
    assert_eq!(sum(model.run_on(&HashMap::from([("a", eights.view()), ("b", eights.view())]))), 16.0);
}

#[test]
fn one_models_outputs_feed_another_by_name() {
    let renamed = Workshop::with("add").after("sed -i s/sum/x/ compiled.meta");
    let mut first = Model::load(renamed.path("model")).unwrap();
    let mut second = Model::load(fixture("device_copy")).unwrap();
    let outputs = first.run_on([("a", &grid(1.0)), ("b", &grid(2.0))]).unwrap();
    assert_eq!(second.run_on(outputs.names().zip(outputs)).unwrap().get(0).unwrap(), grid(6.0).view());
}

#[test]
fn one_rejected_input_keeps_all_from_being_set() {
    let mut model = Model::load(fixture("add")).unwrap();
    model.run_on([("a", &grid(1.0)), ("b", &grid(2.0))]).unwrap();
    let flat = Tensor::zeros(DType::F32, &[6]).unwrap();
    let integers = Tensor::zeros(DType::I32, &[2, 3]).unwrap();
    for (name, bad, kind) in
        [("b", &flat, ShapeMismatch), ("b", &integers, TypeMismatch), ("c", &grid(0.0), NotFound)]
    {
        let quoted = format!("{name:?}");
        expect_error(model.set_inputs([("a", &grid(9.0)), (name, bad)]), kind, &[&quoted]);
        expect_error(model.run_on([("a", &grid(9.0)), (name, bad)]), kind, &[&quoted]);
        assert_eq!(model.input("a").unwrap(), grid(1.0).view());
        assert_eq!(model.last_outputs().unwrap().get(0).unwrap(), grid(3.0).view());
    }
}

#[test]
fn cleared_inputs_must_be_set_again_and_keep_their_memory_until_it_is_released() {
    let mut model = Model::load(fixture("add")).unwrap();
    model.run_on([("a", &grid(1.0)), ("b", &grid(2.0))]).unwrap();
    let allocations = model.memory().unwrap().allocations();
    model.clear_inputs();
    assert_eq!(model.last_outputs().unwrap().get(0).unwrap(), grid(3.0).view());
    expect_error(model.input("a"), InputNotSet, &["\"a\""]);
    expect_error(model.run_on([("a", &grid(1.0))]), InputNotSet, &["\"b\""]);
    assert_eq!(model.input_mut::<f32>("b", &[2, 3]).unwrap(), [0.0; 6]);
    assert_eq!(model.memory().unwrap().allocations(), allocations);
    assert_eq!(model.run().unwrap().get(0).unwrap(), grid(1.0).view());

    model.clear_inputs();
    model.release_memory();
    assert_eq!(model.memory().unwrap().held_bytes(), 0);
}

#[test]
fn info_is_found_by_name_or_position() {
    let model = Model::load(fixture("graph")).unwrap();
    assert_eq!(model.input_info_of("x").unwrap().shape(), Some(&[2, 2, 8][..]));
    assert_eq!(model.output_info_of(1).unwrap().name(), "probabilities");
    assert_eq!(model.output_info_of("logits").unwrap(), model.artifact().output_info_of(0).unwrap());
    expect_error(model.input_info_of("y"), NotFound, &["\"y\"", "\"x\""]);
    expect_error(model.input_info_of("bias"), NotFound, &["is a weight"]);
    expect_error(model.output_info_of(2), NotFound, &["\"logits\""]);
    assert_eq!(model.artifact().metadata::<String>("Model.Inputs.0.name").unwrap(), "x");

    let bare = Artifact::open(Workshop::with("add").after("rm compiled.meta").path("model")).unwrap();
    assert_eq!(bare.input_info_of("b").unwrap().dtype(), None);
    expect_error(bare.output_info_of(0), NotFound, &["no metadata"]);
}

#[test]
fn owned_outputs_outlive_their_model() {
    let mut model = Model::load(fixture("nested_tuple")).unwrap();
    let x = Tensor::new(&[3], &[1.0_f32, 2.0, 3.0]).unwrap();
    let tensors = model.run_on([("x", &x)]).unwrap().to_tensors().unwrap();
    drop(model);
    let found: Vec<_> = tensors.iter().map(|tensor| tensor.to_vec::<f32>().unwrap()).collect();
    assert_eq!(found, [2.0, 3.0, 4.0, 5.0, 6.0].map(|factor| [factor, 2.0 * factor, 3.0 * factor]));
}

#[test]
fn a_fork_may_have_another_thread_count() {
    let model = Model::builder().threads(2).load(&Artifact::open(fixture("barrier")).unwrap()).unwrap();
    for threads in [1, 3] {
        let mut fork = model.fork_with_threads(threads).unwrap();
        assert_eq!(fork.threads(), Some(threads));
        assert_eq!(fork.fork().unwrap().threads(), Some(threads));
        check_cases(&mut fork, fixture("barrier"));
    }
    assert_eq!(model.threads(), Some(2));
    expect_error(model.fork_with_threads(0), InvalidArgument, &[]);
    expect_error(model.fork_with_threads(1025), LimitExceeded, &["1024"]);
}

#[test]
fn the_threads_can_change_while_the_inputs_stay() {
    let folder = fixture("barrier");
    let case = &dlr_testkit::cases(&folder)[0];
    let mut model = Model::load(&folder).unwrap();
    case.set_inputs(&mut model);
    for threads in [3, 1] {
        model.set_threads(threads).unwrap();
        expect_error(model.last_outputs(), dlr::ErrorKind::NotRun, &[]);
        case.check(model.run().unwrap());
        assert_eq!(model.threads(), Some(threads));
    }
    expect_error(model.set_threads(0), dlr::ErrorKind::InvalidArgument, &["found 0"]);
}
