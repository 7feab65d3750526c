//! Truncated and changed files, from fixed seeds.

use std::fs;
use std::time::Duration;

use dlr::{Artifact, ArtifactBuilder, Model, RunOptions};
use dlr_testkit::{Case, cases, check_cases, fixture, process_status};

use crate::cap::under_cap;

/// `count` copies of `bytes`, in turn cut short and with a few bytes changed.
fn damaged(bytes: &[u8], count: usize) -> impl Iterator<Item = Vec<u8>> {
    let mut random = fastrand::Rng::with_seed(bytes.len() as u64);
    (0..count).map(move |round| {
        let mut copy = bytes.to_vec();
        if round % 4 == 0 {
            copy.truncate(random.usize(..bytes.len()));
        } else {
            for _ in 0..round % 4 {
                copy[random.usize(..bytes.len())] =
                    [random.u8(..), random.u8(b'0'..=b'9'), 0xFF][random.usize(..3)];
            }
        }
        copy
    })
}

type Setter = for<'a> fn(ArtifactBuilder<'a>, &'a [u8]) -> ArtifactBuilder<'a>;

/// Opens and runs each damaged copy of one file, and returns how many gave results.
fn survivors(name: &str, file: &str, count: usize, intact: &ArtifactBuilder<'static>, set: Setter) -> usize {
    let original = fs::read(fixture(name).join(file)).unwrap();
    let case = cases(fixture(name)).pop().unwrap();
    let outcomes = damaged(&original, count)
        .map(|bytes| run(set(intact.clone().library(fixture(name).join("compiled.so")), &bytes), &case));
    outcomes.filter(Result::is_ok).count()
}

fn run(parts: ArtifactBuilder, case: &Case) -> dlr::Result<()> {
    let mut model = Model::builder().memory_limit(16 << 20).load(&parts.open()?)?;
    model.set_inputs(case.inputs.iter().enumerate())?;
    // A changed constant can make a loop endless.
    model.run_with(&RunOptions::new().timeout(Duration::from_millis(200))).map(drop)
}

#[test]
fn damaged_relax_executables_give_a_result_or_an_error() {
    const KEY: &[u8] = b"relax.VMExecutable";
    under_cap(|| {
        for name in ["relax_dense_softmax", "relax_control", "relax_search"] {
            let mut library = fs::read(fixture(name).join("compiled.so")).unwrap();
            let start = library.windows(KEY.len()).position(|window| window == KEY).unwrap() + KEY.len() + 8;
            let len = u64::from_le_bytes(library[start - 8..start].try_into().unwrap()) as usize;
            let original = library[start..][..len].to_vec();
            let case = cases(fixture(name)).pop().unwrap();
            let outcomes = damaged(&original, 800).map(|mut bytes| {
                bytes.resize(len, 0);
                library[start..][..len].copy_from_slice(&bytes);
                run(Artifact::builder().library_bytes(&library), &case)
            });
            let ran = outcomes.filter(Result::is_ok).count();
            assert!((1..400).contains(&ran), "{ran} of {name} ran");
        }
        assert!(process_status("VmHWM") < 48 << 10);
    });
}

#[test]
fn damaged_executables_give_a_result_or_an_error() {
    under_cap(|| {
        for name in ["dense_softmax", "while_loop"] {
            for file in ["code.ro", "layouts/g1_offsets.ro"] {
                let ran = survivors(name, file, 800, &Artifact::builder(), |parts, bytes| {
                    parts.executable_bytes(bytes)
                });
                assert!((1..400).contains(&ran), "{ran} of {name}/{file} ran");
            }
        }
        assert!(process_status("VmHWM") < 48 << 10);
    });
}

#[test]
fn damaged_graphs_params_and_metadata_give_a_result_or_an_error() {
    under_cap(|| {
        let path = |file| fixture("graph").join(file);
        let intact = Artifact::builder().graph(path("compiled_model.json")).params(path("compiled.params"));
        let setters: [(_, Setter); 3] = [
            ("compiled_model.json", |parts, bytes| parts.graph_bytes(bytes)),
            ("compiled.params", |parts, bytes| parts.params_bytes(bytes)),
            ("compiled.meta", |parts, bytes| parts.metadata_bytes(bytes)),
        ];
        for (file, set) in setters {
            assert!((1..400).contains(&survivors("graph", file, 400, &intact, set)), "{file}");
        }
        assert!(process_status("VmHWM") < 48 << 10);
    });
}

#[test]
fn a_truncated_library_gives_an_error_or_the_right_result() {
    under_cap(|| {
        let library = fs::read(fixture("conv").join("compiled.so")).unwrap();
        let mut refused = 0;
        for sixteenths in 0..=16 {
            let parts = Artifact::builder().library_bytes(&library[..library.len() * sixteenths / 16]);
            match parts.executable(fixture("conv").join("code.ro")).open() {
                Ok(artifact) => check_cases(&mut Model::builder().load(&artifact).unwrap(), fixture("conv")),
                Err(_) => refused += 1,
            }
        }
        assert_eq!(refused, 16);
    });
}

/// These are only opened: changed machine code is past what any check can make safe.
#[test]
fn a_changed_library_opens_or_is_refused() {
    under_cap(|| {
        let library = fs::read(fixture("single_vm").join("compiled.so")).unwrap();
        let opened =
            damaged(&library, 2000).filter_map(|bytes| Artifact::builder().library_bytes(&bytes).open().ok());
        assert!(opened.filter(|artifact| dlr::Runtime::builtin().supports(artifact).is_ok()).count() < 1500);
        assert!(process_status("VmHWM") < 48 << 10);
    });
}
