//! Where this program's runtimes run.

use dlr::{Runtime, Worker};

/// The manual's example, which serves as a worker too.
pub const APP: &str = env!("CARGO_BIN_EXE_isolated-app");

pub fn place(runtime: Runtime) -> Runtime {
    runtime.isolated(Worker::program(APP))
}
