//! The library's own `hand_off.rs`, in each order of threads and each outcome of a weak load that loom
//! can make. A data race, a lost task or a lost wake-up fails.

#[path = "../../dlr/src/host/hand_off.rs"]
mod hand_off;
mod sync;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use hand_off::{Body, HandOff};
use loom::cell::Cell;
use loom::thread;

/// Plain memory, in which loom reports any two accesses that nothing orders.
struct Plain(Cell<usize>);

// SAFETY: that is what is being checked.
unsafe impl Sync for Plain {}

impl Plain {
    fn new() -> Self {
        Self(Cell::new(0))
    }

    fn get(&self) -> usize {
        self.0.get()
    }

    fn set(&self, value: usize) {
        self.0.set(value);
    }
}

type Launch<'a> = dyn Fn(usize, &Body<'_>) -> bool + 'a;

/// Lends `caller` a way to launch tasks on that many lanes, and then stops the workers.
fn check(lanes: usize, preemptions: usize, caller: fn(&Launch<'_>)) {
    let mut checker = loom::model::Builder::new();
    checker.preemption_bound.get_or_insert(preemptions);
    checker.check(move || {
        let hand_off = Arc::new(HandOff::new(lanes));
        let spawn = |lane| {
            let hand_off = Arc::clone(&hand_off);
            thread::spawn(move || hand_off.serve(lane, |_| ()))
        };
        let workers: Vec<_> = (1..hand_off.lane_count()).map(spawn).collect();
        let unpark = |lane: usize| workers[lane - 1].thread().unpark();
        // SAFETY: only this thread launches.
        caller(&|tasks, body| unsafe { hand_off.run(tasks, body, unpark) });
        hand_off.stop(unpark);
        workers.into_iter().for_each(|worker| worker.join().unwrap());
    });
}

fn two_launches(launch: &Launch<'_>) {
    let input = Plain::new();
    let outputs = [Plain::new(), Plain::new(), Plain::new()];
    for (value, tasks) in [(1, 2), (10, 3)] {
        input.set(value);
        assert!(launch(tasks, &|_, task| {
            outputs[task].set(outputs[task].get() + input.get());
            true
        }));
    }
    assert_eq!(outputs.map(|output| output.get()), [11, 11, 10]);
}

#[test]
fn each_task_runs_once_and_sees_and_shows_all_writes() {
    check(2, 3, two_launches);
}

#[test]
fn two_workers_share_the_tasks() {
    check(3, 1, two_launches);
}

#[test]
fn a_failure_reaches_the_caller_and_not_the_next_launch() {
    check(2, 3, |launch| {
        assert!(!launch(2, &|_, task| task != 1));
        assert!(launch(2, &|_, _| true));
    });
}

/// The caller cannot finish these alone.
#[test]
fn no_wake_up_is_lost() {
    check(2, 3, |launch| {
        for _ in 0..2 {
            let arrived = sync::AtomicUsize::new(0);
            assert!(launch(2, &|_, _| {
                arrived.fetch_add(1, Relaxed);
                sync::wait_until(|| arrived.load(Relaxed) == 2);
                true
            }));
        }
    });
}
