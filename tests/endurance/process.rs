//! What a model must leave alone.

use std::fs;
use std::time::Duration;

use dlr::{Artifact, ErrorKind, Model};
use dlr_testkit::{expect_error, faulty, fixture};

use crate::cap::under_cap;

/// One line of each thread's status.
fn of_each_thread(field: &str) -> Vec<String> {
    let statuses = fs::read_dir("/proc/self/task")
        .unwrap()
        .map(|task| fs::read_to_string(task.unwrap().path().join("status")).unwrap());
    let ours = statuses.filter(|status| status.starts_with("Name:\tdlr-worker"));
    ours.map(|status| status.lines().find(|line| line.starts_with(field)).unwrap().into()).collect()
}

fn run_on_threads(builder: dlr::ModelBuilder) -> Model {
    let mut model = builder.load(&Artifact::open(fixture("dense_softmax")).unwrap()).unwrap();
    model.input_mut::<f32>("x", &[4096, 16]).unwrap();
    model.run().unwrap();
    model
}

#[test]
fn the_callers_affinity_is_kept_and_followed() {
    under_cap(|| {
        // SAFETY: a zeroed set is valid, and each call gets its size.
        let cpu = unsafe {
            let mut set = std::mem::zeroed();
            let cpu = libc::sched_getcpu() as usize;
            libc::CPU_SET(cpu, &mut set);
            assert_eq!(libc::sched_setaffinity(0, size_of_val(&set), &set), 0);
            cpu
        };
        assert_eq!(run_on_threads(Model::builder()).threads(), Some(1));
        let _model = run_on_threads(Model::builder().threads(3));
        let expected = format!("Cpus_allowed_list:\t{cpu}");
        assert_eq!(of_each_thread("Cpus_allowed_list"), [&*expected; 2]);
        assert!(fs::read_to_string("/proc/thread-self/status").unwrap().lines().any(|line| line == expected));
    });
}

#[test]
fn workers_go_to_sleep_after_a_run() {
    under_cap(|| {
        let _model = run_on_threads(Model::builder().threads(3));
        let are_asleep = |_| {
            std::thread::sleep(Duration::from_millis(10));
            of_each_thread("State") == ["State:\tS (sleeping)"; 2]
        };
        assert!((0..3000).any(are_asleep));
    });
}

#[test]
fn no_library_makes_the_stacks_executable() {
    under_cap(|| {
        let asking = faulty::built_with("-Wl,-z,execstack");
        // Old linkers write no header for the stack, which asks for the same.
        let silent = faulty::model();
        let mut library = fs::read(silent.path().join("compiled.so")).unwrap();
        let header = library.windows(4).position(|bytes| bytes == libc::PT_GNU_STACK.to_le_bytes()).unwrap();
        library[header..][..4].fill(0);
        fs::write(silent.path().join("compiled.so"), library).unwrap();

        for folder in [asking, silent] {
            let mut model = Model::load(folder).unwrap();
            model.set_input("x", &[1], &[41_i32]).unwrap();
            assert_eq!(model.run().unwrap().slice::<i32>(0).unwrap(), [42]);
            let mappings = fs::read_to_string("/proc/self/maps").unwrap();
            assert!(!mappings.contains(" rwx"), "{mappings}");
        }
    });
}

#[test]
fn a_small_limit_on_files_is_an_error_and_no_signal() {
    under_cap(|| {
        // SAFETY: the call only reads the limit.
        assert_eq!(
            unsafe { libc::setrlimit(libc::RLIMIT_FSIZE, &libc::rlimit { rlim_cur: 4096, rlim_max: 4096 }) },
            0
        );
        expect_error(Model::load(fixture("add")), ErrorKind::Library, &["ulimit -f", "4096"]);
    });
}
