//! Memory, threads and descriptors stay flat.

use std::fs;

use dlr::{Allocator, Artifact, ErrorKind, Model};
use dlr_testkit::{cases, check_cases, expect_error, fixture, process_status, with_layout};

use crate::cap::{limit_address_space, under_cap};

/// What malloc's own bookkeeping may move the resident size by, in KiB.
const NOISE: usize = 512;

fn load(name: &str, allocator: Allocator) -> Model {
    Model::builder().allocator(allocator).threads(2).load(&Artifact::open(fixture(name)).unwrap()).unwrap()
}

/// After a hundred rounds to warm up, `rounds` more must cost nothing.
fn expect_flat(rounds: usize, mut round: impl FnMut()) {
    let lines = |path| fs::read_to_string(path).unwrap().lines().count();
    let handles = || (fs::read_dir("/proc/self/fd").unwrap().count(), lines("/proc/self/maps"));
    (0..100).for_each(|_| round());
    let before = (handles(), process_status("Threads"), process_status("RssAnon"));
    (0..rounds).for_each(|_| round());
    let after = (handles(), process_status("Threads"), process_status("RssAnon"));
    // A thread that has been joined can be listed a moment longer.
    let is_flat = after.0.0 == before.0.0 && after.0.1 <= before.0.1 + 8 && after.1 <= before.1 + 2;
    assert!(is_flat && after.2 <= before.2 + NOISE, "from {before:?} to {after:?}");
}

#[test]
fn failed_runs_keep_nothing() {
    under_cap(|| {
        for (name, shape) in [("worker_failure", [16, 8]), ("relax_parallel", [64, 64])] {
            for allocator in [Allocator::Pooled, Allocator::Naive] {
                let mut model = load(name, allocator);
                *model.input_mut::<f32>("x", &shape).unwrap().last_mut().unwrap() = -1.0;
                expect_flat(10_000, || drop(expect_error(model.run(), ErrorKind::Execution, &["negative"])));
                check_cases(&mut model, fixture(name));
            }
        }
    });
}

#[test]
fn a_hundred_thousand_runs() {
    under_cap(|| {
        for name in ["dense_softmax", "relax_search"] {
            let mut model = load(name, Allocator::Pooled);
            let cases = cases(fixture(name));
            let mut cases = cases.iter().cycle();
            expect_flat(100_000, || {
                let case = cases.next().unwrap();
                case.set_inputs(&mut model);
                case.check(model.run().unwrap());
            });
        }
    });
}

#[test]
fn a_thousand_loads_and_drops() {
    under_cap(|| {
        expect_flat(1000, || {
            for name in ["conv", "c_target", "relax_tour"] {
                check_cases(&mut load(name, Allocator::Pooled).fork().unwrap(), fixture(name));
            }
        });
    });
}

#[test]
fn the_pool_is_bounded_by_the_largest_batch_and_goes_with_the_model() {
    under_cap(|| {
        check_cases(&mut load("dense_softmax", Allocator::Pooled), fixture("dense_softmax"));
        let before = process_status("RssAnon");
        let mut model = load("dense_softmax", Allocator::Pooled);
        for batch in (1..=2000).map(|step| 10 * step) {
            model.input_mut::<f32>("x", &[batch, 16]).unwrap();
            assert_eq!(model.run().unwrap().get(0).unwrap().shape(), [batch, 8]);
        }
        // The input, and at most four intermediate results of 8 floats a row, in the old arena and the new.
        assert!(model.memory().unwrap().peak_bytes() < 20_000 * 4 * (16 + 2 * 4 * 8));
        drop(model);
        let kept = process_status("RssAnon").saturating_sub(before);
        assert!(kept <= NOISE, "{kept} KiB were kept");
    });
}

#[test]
fn a_million_steps_of_a_loop_fit_in_32_mb() {
    under_cap(|| {
        for mut model in [
            load("while_loop", Allocator::Naive),
            load("relax_while_loop", Allocator::Naive),
            Model::load(with_layout("while_loop", "g1")).unwrap(),
        ] {
            model.set_input("steps", &[], &[1_000_000_i32]).unwrap();
            model.set_input("x", &[16], &[0.5_f32; 16]).unwrap();
            assert_eq!(model.run().unwrap().slice::<f32>(0).unwrap(), [1_000_000.5; 16]);
            assert!(model.memory().unwrap().peak_bytes() < 64 << 10);
        }
        assert!(process_status("VmHWM") < 32_000_000 / 1024);
    });
}

#[test]
fn when_the_system_has_no_more_it_is_an_error() {
    under_cap(|| {
        let mut sum = load("dynamic_add", Allocator::Pooled);
        let mut lists = [Allocator::Pooled, Allocator::Naive].map(|allocator| load("list", allocator));
        limit_address_space((process_status("VmSize") as u32 + (200 << 10)) << 10);

        expect_error(sum.input_mut::<f32>("a", &[100 << 20]), ErrorKind::OutOfMemory, &["\"a\""]);
        sum.input_mut::<f32>("a", &[30 << 20]).unwrap();
        sum.input_mut::<f32>("b", &[1]).unwrap();
        expect_error(sum.run(), ErrorKind::OutOfMemory, &[]);
        check_cases(&mut sum, fixture("dynamic_add"));

        // This one dies of millions of small requests.
        for list in &mut lists {
            list.set_input("length", &[], &[i32::MAX]).unwrap();
            expect_error(list.run(), ErrorKind::OutOfMemory, &[]);
            check_cases(list, fixture("list"));
        }
    });
}
