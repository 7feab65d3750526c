use dlr_testkit::faulty::{self, Fault};

use crate::support::{Scratch, assert_has, npy};

#[test]
fn every_command_that_loads_a_model_can_isolate_it() {
    let scratch = Scratch::with(&["dense_softmax"]);
    assert_has(&scratch.dlr("test dense_softmax --isolated").succeeds(), &["passed"]);
    assert_has(&scratch.dlr("profile dense_softmax --isolated").succeeds(), &["softmax"]);
    let measured = scratch.dlr("bench dense_softmax --isolated --threads 2 --json").json();
    assert_eq!((&measured["isolated"], &measured["threads"]), (&true.into(), &2.into()));
}

#[test]
fn a_crash_or_a_hang_is_an_error() {
    let scratch = Scratch::new();
    scratch.copy(faulty::model().path(), "faulty");
    let run = |x: i32, options| {
        scratch.write("x.npy", npy("<i4", false, "(1,)", &x.to_le_bytes()));
        scratch.dlr(&format!("run faulty -i x=x.npy {options}"))
    };
    assert_has(&run(12344, "--isolated --timeout 600").succeeds(), &["12345"]);
    assert_eq!(run(Fault::NullPointer as i32, "").status, None);
    run(Fault::NullPointer as i32, "--isolated").fails(&["segmentation fault"]);
    run(Fault::Hang as i32, "--isolated --timeout 0.2").fails(&["200ms"]);
    for options in ["--timeout 1", "--isolated --timeout 0", "--isolated --timeout nan"] {
        run(1, options).fails_as_bad_usage();
    }
}
