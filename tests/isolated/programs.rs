//! Programs that serve as workers, and programs that do not.

use dlr::ErrorKind::{Io, Unsupported};
use dlr::{Artifact, Model, Result, Runtime, Worker};
use dlr_testkit::{check_cases, expect_error, fixture};

use crate::placement::APP;

fn load(worker: Worker) -> Result<Model> {
    Model::builder().runtime(Runtime::builtin().isolated(worker)).load(&Artifact::open(fixture("add"))?)
}

fn script(text: &str) -> Worker {
    Worker::program("sh").args(["-c", text, APP])
}

#[test]
fn a_script_can_start_the_worker() {
    let mut model = load(script(r#"exec "$0" "$@""#)).unwrap();
    assert!(model.runtime().is_isolated() && !Runtime::builtin().is_isolated());
    check_cases(&mut model, fixture("add"));
}

#[test]
fn a_program_that_does_not_serve_fails_the_load_with_the_way_out() {
    expect_error(load(Worker::program("/nowhere/dlr")), Io, &["cannot start", "/nowhere/dlr"]);
    expect_error(load(Worker::this_program()), Unsupported, &["Worker::serve()"]);
    expect_error(load(script("exit 7")), Unsupported, &["status 7", "Worker::serve()"]);
    expect_error(load(script(r#"exec "$0" "$@" < /dev/null"#)), Unsupported, &["status 1"]);
    expect_error(load(script("echo hello >&0; exec cat")), Unsupported, &["Worker::serve()"]);
}

#[test]
fn a_worker_of_another_version_is_refused() {
    let greeting = r"printf 'dlr-work\017\0\0\0\0\0\0\0\007\0\0\0\0\0\0\0dlr 9.9' >&0; exec cat";
    expect_error(load(script(greeting)), Unsupported, &["dlr 9.9", "the same version"]);
}
