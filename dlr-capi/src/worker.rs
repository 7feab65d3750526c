//! The program in which the C library runs a model when `DLR_ISOLATED` is 1.
#![forbid(unsafe_code)]

use std::process::ExitCode;

fn main() -> ExitCode {
    dlr::Worker::serve();
    eprintln!("dlr-worker is started by libdlr.so, when DLR_ISOLATED is 1");
    ExitCode::from(2)
}
