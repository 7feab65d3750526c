//! An option takes effect or fails, and a model reports only what is in effect.

use std::time::Duration;

use dlr::{Allocator, Artifact, ErrorKind, RunOptions};
use dlr_testkit::{cases, check_cases, expect_error, fixture, in_own_process, process_status};
use serde_json::json;

use crate::subject::{Subject, edit_metadata};

test_on!([libdlr, libtvm]: options_that_cannot_be_honoured_fail, a_graph_has_no_naive_allocator);
test_on!([libtvm]: the_naive_allocator_returns_memory_and_the_pooled_one_keeps_it);

fn options_that_cannot_be_honoured_fail(subject: Subject) {
    let artifact = Artifact::open(subject.folder("add")).unwrap();
    expect_error(subject.builder().threads(1).load(&artifact), ErrorKind::Unsupported, &["TVM_NUM_THREADS"]);
    expect_error(
        subject.builder().memory_limit(1 << 30).load(&artifact),
        ErrorKind::Unsupported,
        &["memory limit"],
    );

    let mut model = subject.builder().load(&artifact).unwrap();
    let case = &cases(fixture("add"))[0];
    assert_eq!((model.runtime().name(), model.threads(), model.memory()), (subject.name(), None, None));
    case.set_inputs(&mut model);
    let with_timeout = RunOptions::new().timeout(Duration::from_secs(60));
    expect_error(model.run_with(&with_timeout), ErrorKind::Unsupported, &["cannot stop"]);
    expect_error(model.profile(), ErrorKind::Unsupported, &["cannot profile"]);
    case.check(model.run_with(&RunOptions::new()).unwrap());
}

fn a_graph_has_no_naive_allocator(subject: Subject) {
    let folder = subject.folder("graph");
    edit_metadata(&folder, |metadata| metadata["Model"]["RelayVMAllocator"] = json!("naive"));
    let artifact = Artifact::open(folder).unwrap();
    assert_eq!(subject.builder().load(&artifact).unwrap().allocator(), Some(Allocator::Pooled));
    expect_error(
        subject.builder().allocator(Allocator::Naive).load(&artifact),
        ErrorKind::Unsupported,
        &["naive"],
    );
}

#[test]
fn libdlr_1_6_is_always_pooled() {
    let builder = Subject::Libdlr.builder();
    let artifact = Artifact::open(Subject::Libdlr.folder("add")).unwrap();
    expect_error(
        builder.clone().allocator(Allocator::Naive).load(&artifact),
        ErrorKind::Unsupported,
        &["1.9.1"],
    );
    let mut model = builder.allocator(Allocator::Pooled).load(&artifact).unwrap();
    assert_eq!(model.allocator(), Some(Allocator::Pooled));
    check_cases(&mut model, fixture("add"));
}

/// A large result is followed by a small one, and the process's own figures show where the first went.
fn the_naive_allocator_returns_memory_and_the_pooled_one_keeps_it(subject: Subject) {
    const ELEMENTS: usize = 16 << 20;
    const RESULT_KIB: usize = ELEMENTS * 4 / 1024;
    in_own_process(&[], || {
        let artifact = Artifact::open(subject.folder("dynamic_add")).unwrap();
        let kept_by = |allocator| {
            let mut model = subject.builder().allocator(allocator).load(&artifact).unwrap();
            assert_eq!(
                (model.allocator(), model.fork().unwrap().allocator()),
                (Some(allocator), Some(allocator))
            );
            let before = process_status("VmRSS");
            model.set_input("b", &[1], &[1.0_f32]).unwrap();
            for len in [ELEMENTS, 1] {
                model.input_mut::<f32>("a", &[len]).unwrap();
                assert_eq!(model.run().unwrap().slice::<f32>(0).unwrap().last(), Some(&1.0));
            }
            let kept = process_status("VmRSS").saturating_sub(before);
            drop(model);
            assert!(process_status("VmRSS") < before + RESULT_KIB / 4, "{allocator} outlived its model");
            kept
        };
        let pooled = kept_by(Allocator::Pooled);
        let naive = kept_by(Allocator::Naive);
        assert!(
            pooled > RESULT_KIB * 3 / 4 && naive < RESULT_KIB / 4,
            "pooled kept {pooled} KiB, naive {naive} KiB"
        );
    });
}
