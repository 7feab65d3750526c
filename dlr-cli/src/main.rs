//! The `dlr` command.
#![forbid(unsafe_code)]

mod cases;
mod commands;
mod console;
mod inputs;
mod judging;
mod loading;
mod npy;
mod number;
mod statistics;
mod text_file;

use std::process::ExitCode;

use clap::Parser;

/// Inspect, run, test and benchmark models compiled by Apache TVM or SageMaker Neo
#[derive(Parser)]
#[command(name = "dlr", version)]
#[command(after_help = "Exit status: 0 for success, 1 for a bad model, input or result, 2 for bad usage.")]
struct Cli {
    #[command(subcommand)]
    command: commands::Command,
}

fn main() -> ExitCode {
    match Cli::parse().command.execute() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            console::report("error", console::describe(&error));
            ExitCode::FAILURE
        }
    }
}
