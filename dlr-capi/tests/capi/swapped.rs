//! Programs that are linked to Amazon's libdlr, and then given ours in its place.

use std::fs;
use std::path::Path;
use std::process::Command;

use dlr::Tensor;
use dlr_testkit::faulty::Fault;
use dlr_testkit::{Case, built, cases, copy_of};

use crate::stage::{Stage, failure_of, our_library, output_of};

fn linked_to_libdlr(program: &str) -> Stage {
    let stage = Stage::new();
    stage.build(program, &built("libdlr"));
    stage
}

fn run_once(stage: &Stage, libraries: &Path, model: &Path, input: &Tensor) -> Command {
    fs::write(stage.path("input"), input.as_bytes()).unwrap();
    let mut command = stage.command("run_once", libraries);
    command.arg(model).arg("input").args(input.shape().iter().map(usize::to_string));
    command
}

/// Compares `bytes`, which are all the outputs concatenated, with the case.
fn check(case: &Case, mut bytes: &[u8]) {
    let take = |expected: &Tensor| {
        let found = bytes.split_off(..expected.as_bytes().len()).unwrap();
        Tensor::from_bytes(expected.dtype(), expected.shape(), found).unwrap()
    };
    let outputs: Vec<_> = case.outputs.iter().map(take).collect();
    case.check_tensors(outputs.iter().map(Tensor::view));
    assert!(bytes.is_empty());
}

#[test]
fn one_program_gets_the_same_answers_from_both() {
    let stage = linked_to_libdlr("same_answers");
    let [theirs, ours] = [built("libdlr"), stage.ours()].map(|libraries| {
        String::from_utf8(output_of(&mut stage.command("same_answers", &libraries))).unwrap()
    });
    assert!(theirs.contains("output positions json"), "{theirs}");
    theirs.lines().zip(ours.lines()).for_each(|(theirs, ours)| assert_eq!(ours, theirs));
    assert_eq!(ours, theirs);
}

#[test]
fn an_app_runs_the_ssd_on_both() {
    let stage = linked_to_libdlr("run_once");
    let model = built("ssd_mobilenet_g1");
    let case = cases(&model).into_iter().find(|case| case.name == "coffee").unwrap();
    for libraries in [built("libdlr"), stage.ours()] {
        check(&case, &output_of(&mut run_once(&stage, &libraries, &model, &case.inputs[0])));
    }
}

#[test]
fn a_forest_looks_the_same_on_both() {
    let stage = linked_to_libdlr("forest");
    let (libdlr, model) = (built("libdlr"), built("treelite"));
    let run = |libraries: &Path, variables: &[(&str, &Path)]| {
        let mut command = stage.command("forest", libraries);
        String::from_utf8(output_of(command.arg(&model).envs(variables.iter().copied()))).unwrap()
    };
    let theirs = run(&libdlr, &[]);
    assert!(theirs.starts_with("treelite: data") && theirs.ends_with("7.5 9.5\n"), "{theirs}");
    let vendor = ("DLR_VENDOR_LIBRARY", &*libdlr.join("libdlr.so"));
    let worker = ("DLR_ISOLATED", Path::new(env!("CARGO_BIN_EXE_dlr-worker")));
    for variables in [&[][..], &[vendor], &[worker]] {
        assert_eq!(run(&stage.ours(), variables), theirs, "{variables:?}");
    }
}

#[test]
fn a_forest_takes_what_its_rules_allow() {
    let stage = linked_to_libdlr("run_once");
    let model = copy_of(built("treelite"));
    let case = &cases(built("treelite"))[0];
    for rule in ["data.1 == 4", "data.1 == 1 or data.1 == 4", "data.0 >= 2"] {
        fs::write(model.path().join("compiled.meta"), format!(r#"{{"InputRules": ["{rule}"]}}"#)).unwrap();
        check(case, &output_of(&mut run_once(&stage, &stage.ours(), model.path(), &case.inputs[0])));
    }
}

#[test]
fn a_forest_goes_to_the_vendors_library_once_that_is_named() {
    let stage = linked_to_libdlr("run_once");
    // libdlr 1.6 cannot run this one, so its refusal shows which runtime was chosen.
    let model = built("treelite_float64");
    let case = &cases(&model)[0];
    let run = || run_once(&stage, &stage.ours(), &model, &case.inputs[0]);
    check(case, &output_of(&mut run()));
    let refusal = failure_of(run().env("DLR_VENDOR_LIBRARY", built("libdlr").join("libdlr.so")));
    assert!(refusal.contains("this libdlr calls get_num_output_group"), "{refusal}");
    let refusal = failure_of(run().env("DLR_VENDOR_LIBRARY", our_library()));
    assert!(refusal.contains("name the libdlr.so that came with the model"), "{refusal}");
}

#[test]
fn a_crash_is_an_error_once_isolation_is_asked_for() {
    let stage = linked_to_libdlr("run_once");
    let run = |x: i32| run_once(&stage, &stage.ours(), "counter".as_ref(), &Tensor::new(&[1], &[x]).unwrap());
    let worker = Path::new(env!("CARGO_BIN_EXE_dlr-worker"));
    assert_eq!(
        output_of(run(41).env("DLR_ISOLATED", "1").env("PATH", worker.parent().unwrap()))[..4],
        42_i32.to_ne_bytes()
    );
    let message = failure_of(run(Fault::NullPointer as i32).env("DLR_ISOLATED", worker));
    assert!(message.contains("RunDLRModel") && message.contains("SIGSEGV"), "{message}");
    let message = failure_of(run(41).env("DLR_ISOLATED", "1").env("PATH", "/nowhere"));
    assert!(message.contains("the worker program dlr-worker"), "{message}");
    let message = failure_of(run(41).env("DLR_ISOLATED", "true"));
    assert!(message.contains("DLR_ISOLATED") && message.contains("\"true\""), "{message}");
}

#[test]
fn a_worker_that_is_installed_with_the_library_needs_no_path() {
    for place in ["lib/dlr-worker", "bin/dlr-worker"] {
        let stage = linked_to_libdlr("run_once");
        std::fs::create_dir(stage.path("bin")).unwrap();
        std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_dlr-worker"), stage.path(place)).unwrap();
        let mut run = run_once(&stage, &stage.ours(), "counter".as_ref(), &Tensor::new(&[1], &[41]).unwrap());
        assert_eq!(
            output_of(run.env("DLR_ISOLATED", "1").env("PATH", "/nowhere"))[..4],
            42_i32.to_ne_bytes()
        );
    }
}

#[test]
fn the_child_of_a_fork_never_waits_for_a_thread_that_it_lacks() {
    let stage = linked_to_libdlr("forks");
    output_of(&mut stage.command("forks", &stage.ours()));
}

#[test]
fn a_model_loads_after_the_main_thread_has_ended() {
    let stage = Stage::new();
    stage.build("no_main_thread", &stage.ours());
    for isolation in ["0", env!("CARGO_BIN_EXE_dlr-worker")] {
        let mut program = stage.command("no_main_thread", &stage.ours());
        assert_eq!(output_of(program.env("DLR_ISOLATED", isolation)), b"ran\n");
    }
}
