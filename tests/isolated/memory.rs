//! What the two processes hold, and what each can reach of the other's.

use std::fs;

use dlr::{Allocator, Artifact, ErrorKind, Model};
use dlr_testkit::{check_cases, expect_error, faulty, fixture, in_own_process, process_status};

use crate::subject::Subject;
use crate::watching::{run, status};

#[test]
fn the_weights_are_held_once_for_any_number_of_workers() {
    const WEIGHTS: usize = 8 << 20;
    const KIB: usize = WEIGHTS * 4 / 1024;
    in_own_process(&[], || {
        let before = process_status("RssAnon");
        let artifact = Artifact::open(faulty::with_weights(WEIGHTS)).unwrap();
        let first = Subject::Builtin.builder().load(&artifact).unwrap();
        for mut model in [first.fork().unwrap(), Subject::Builtin.builder().load(&artifact).unwrap(), first] {
            let answer = run(&mut model, 5).unwrap();
            assert_eq!(answer.y, 5 + WEIGHTS as i32);
            let own: usize = status(answer.process, "RssAnon").unwrap().replace(" kB", "").parse().unwrap();
            assert!(own < KIB / 4, "a worker has {own} KiB of its own");
        }
        assert!(process_status("RssAnon") < before + KIB / 4);
        // The artifact serves in this process as before.
        assert_eq!(run(&mut Model::builder().load(&artifact).unwrap(), 0).unwrap().y, WEIGHTS as i32);
    });
}

#[test]
fn borrowed_outputs_do_not_change_with_the_shared_memory() {
    in_own_process(&[], || {
        let mut model = Subject::Builtin.try_load(faulty::model()).unwrap();
        run(&mut model, 1).unwrap();
        let y = model.last_outputs().unwrap().slice::<i32>(0).unwrap();
        let mut open = fs::read_dir("/proc/self/fd").unwrap().map(|entry| entry.unwrap().path());
        let shared =
            open.find(|path| path.read_link().unwrap().to_string_lossy().contains("dlr-outputs")).unwrap();
        let noise = vec![0xFF; shared.metadata().unwrap().len() as usize];
        std::io::Write::write_all(&mut fs::File::options().write(true).open(shared).unwrap(), &noise)
            .unwrap();
        assert_eq!(std::hint::black_box(y), [2]);
    });
}

#[test]
fn both_processes_keep_to_one_memory_limit() {
    let artifact = Artifact::open(fixture("dynamic_add")).unwrap();
    let mut model = Subject::Builtin.builder().memory_limit(1 << 20).load(&artifact).unwrap();
    model.set_input("b", &[1], &[1.0_f32]).unwrap();
    // Either the input or the output would fit alone.
    model.input_mut::<f32>("a", &[150_000]).unwrap();
    expect_error(model.run(), ErrorKind::OutOfMemory, &["1048576"]);

    model.release_memory();
    model.input_mut::<f32>("a", &[50_000]).unwrap();
    model.run().unwrap();
    assert!((2 * 200_000..=1 << 20).contains(&model.memory().unwrap().held_bytes()));
    check_cases(&mut model, fixture("dynamic_add"));
}

#[test]
fn options_and_profiles_are_those_of_the_runtime_inside() {
    let artifact = Artifact::open(fixture("dense_softmax")).unwrap();
    let [isolated, in_process] = [Subject::Builtin.builder(), Model::builder()].map(|builder| {
        let mut model = builder.threads(3).allocator(Allocator::Naive).load(&artifact).unwrap();
        assert_eq!((model.threads(), model.allocator()), (Some(3), Some(Allocator::Naive)));
        assert_eq!(model.fork_with_threads(2).unwrap().threads(), Some(2));
        check_cases(&mut model, fixture("dense_softmax"));
        let profile = model.profile().unwrap();
        profile.calls().iter().map(|call| call.name().to_owned()).collect::<Vec<_>>()
    });
    assert!(!isolated.is_empty() && isolated == in_process, "{isolated:?}");
}
