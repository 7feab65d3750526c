//! Tests that need a process to themselves, for its environment, its limits or its memory figures.

use std::process::Command;
use std::{env, fs, thread};

const IS_CHILD: &str = "DLR_TEST_CHILD";

/// Runs the calling test again, alone in a process with those variables, and `body` there.
///
/// `DLR_TEST_RUNNER` names the emulator, if the tests are for another architecture.
pub fn in_own_process(variables: &[(&str, &str)], body: impl FnOnce()) {
    if env::var_os(IS_CHILD).is_some() {
        return body();
    }
    let test = thread::current().name().expect("a test's thread has its name").to_owned();
    let runner =
        variables.iter().find(|(name, _)| *name == "DLR_TEST_RUNNER").map(|(_, value)| value.to_string());
    let runner = runner.or_else(|| env::var("DLR_TEST_RUNNER").ok()).unwrap_or_default();
    let mut words = runner.split_whitespace().map(Into::into).chain([env::current_exe().unwrap()]);
    let mut child = Command::new(words.next().unwrap());
    child.args(words).args([&test, "--exact", "--nocapture", "--include-ignored"]).env(IS_CHILD, "1");
    for inherited in ["TVM_NUM_THREADS", "OMP_NUM_THREADS", "DLR_RELAYVM_ALLOCATOR"] {
        child.env_remove(inherited);
    }
    let output =
        child.envs(variables.iter().copied()).output().unwrap_or_else(|error| panic!("{child:?}: {error}"));
    let stdout = String::from_utf8_lossy(&output.stdout);
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && stdout.contains(" 1 passed"), "{}\n{stdout}\n{stderr}", output.status);
    eprint!("{stderr}");
}

/// A figure from `/proc/self/status`, such as `VmRSS` in KiB or the number of `Threads`.
pub fn process_status(field: &str) -> usize {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':')).unwrap();
    line.trim().trim_end_matches(" kB").parse().unwrap()
}
