//! The `dlr` command.
#![deny(unsafe_code)]

mod cases;
mod commands;
mod console;
mod generation;
mod inputs;
mod judging;
mod loading;
mod made_up;
mod photos;
mod resident;
mod statistics;
mod workload;

use std::process::ExitCode;

use clap::Parser;

fn main() -> ExitCode {
    dlr::Worker::serve();
    match commands::Cli::parse().execute() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            console::report("error", console::describe(&error));
            ExitCode::FAILURE
        }
    }
}
