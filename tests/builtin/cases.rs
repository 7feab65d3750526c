//! Every fixture gives TVM's results, in every form that it comes in.

use std::fs;

use dlr::{Allocator, Artifact, Layout, Model};
use dlr_testkit::{check_cases, fixture, fixture_names, with_layout};

#[test]
fn every_fixture_matches_tvm_with_each_allocator_and_thread_count() {
    // `random` has no fixed results, and a test of its own.
    for name in fixture_names().iter().filter(|name| *name != "random") {
        let artifact = Artifact::open(fixture(name)).unwrap();
        for (allocator, threads) in [(Allocator::Pooled, 1), (Allocator::Pooled, 3), (Allocator::Naive, 2)] {
            println!("{name}, {allocator}, {threads} threads");
            let mut model = Model::builder().allocator(allocator).threads(threads).load(&artifact).unwrap();
            // The second round runs in the pool that the first one sized.
            check_cases(&mut model, fixture(name));
            check_cases(&mut model, fixture(name));
        }
    }
}

#[test]
fn every_old_layout_is_recognised_and_matches_tvm() {
    let mut seen = Vec::new();
    for name in fixture_names().iter().filter(|name| *name != "random") {
        for file in fs::read_dir(fixture(name).join("layouts")).into_iter().flatten() {
            let stem = file.unwrap().path().file_stem().unwrap().to_str().unwrap().to_owned();
            println!("{name} as {stem}");
            let artifact = Artifact::open(with_layout(name, &stem)).unwrap();
            let layout = artifact.layout().unwrap();
            assert_eq!(layout.to_string().to_lowercase(), stem[..2]);
            check_cases(&mut Model::builder().load(&artifact).unwrap(), fixture(name));
            seen.push(layout);
        }
    }
    assert!(
        [Layout::G1, Layout::G2, Layout::G3, Layout::G4, Layout::G5]
            .iter()
            .all(|layout| seen.contains(layout))
    );
}
