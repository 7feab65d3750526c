//! Cancellation and deadlines.

use std::thread;
use std::time::{Duration, Instant};

use dlr::ErrorKind::{Cancelled, DeadlineExceeded};
use dlr::{CancelToken, Model, RunOptions};
use dlr_testkit::assembler::Executable;
use dlr_testkit::{check_cases, expect_error, fixture};

use crate::custom;

fn expect_both_stops(model: &mut Model) {
    let token = CancelToken::new();
    thread::scope(|scope| {
        scope.spawn(|| {
            thread::sleep(Duration::from_millis(20));
            token.cancel();
        });
        expect_error(model.run_with(&RunOptions::new().cancel_token(&token)), Cancelled, &[]);
    });
    let soon = Duration::from_millis(20);
    expect_error(model.run_with(&RunOptions::new().timeout(soon)), DeadlineExceeded, &[]);
    expect_error(model.run_with(&RunOptions::new().deadline(Instant::now() + soon)), DeadlineExceeded, &[]);
}

#[test]
fn a_long_run_stops_and_the_model_works_afterwards() {
    for name in ["while_loop", "relax_while_loop"] {
        let mut model = Model::load(fixture(name)).unwrap();
        model.set_input("steps", &[], &[i32::MAX]).unwrap();
        model.set_input("x", &[16], &[0.0_f32; 16]).unwrap();
        expect_both_stops(&mut model);
        check_cases(&mut model, fixture(name));
    }
}

#[test]
fn endless_loops_that_call_no_kernel_stop() {
    let jump = vec![vec![12, 0]];
    let branch = vec![vec![14, 1, 0], vec![10, 0, 0, -1, 1], vec![1, 0]];
    let tail_call = vec![vec![2, 0, 0, 0], vec![1, 0]];
    for code in [jump, branch, tail_call] {
        expect_both_stops(&mut custom::load(&Executable::with_main(&[], code)));
    }
}

#[test]
fn a_token_stays_cancelled_until_it_is_reset() {
    let mut model = Model::load(fixture("add")).unwrap();
    check_cases(&mut model, fixture("add"));
    let token = CancelToken::new();
    let options = RunOptions::new().cancel_token(&token).timeout(Duration::MAX);
    token.cancel();
    expect_error(model.run_with(&options), Cancelled, &[]);
    token.reset();
    assert_eq!(model.run_with(&options).unwrap().len(), 1);
}
