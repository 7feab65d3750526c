//! The subcommands, each with its own options.

mod arguments;
mod bench;
mod check;
mod completions;
mod inspect;
mod profile;
mod provenance;
mod run;
mod test;
mod verify;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};

/// Inspect, run, test and benchmark models compiled by Apache TVM or SageMaker Neo
#[derive(Parser)]
#[command(name = "dlr", version)]
#[command(after_help = "Exit status: 0 for success, 1 for a bad model, input or result, 2 for bad usage.")]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Inspect(inspect::Inspect),
    Verify(verify::Verify),
    Run(run::Run),
    Test(test::Test),
    Bench(bench::Bench),
    Profile(profile::Profile),
    Check(check::Check),
    Completions(completions::Completions),
}

impl Cli {
    pub fn execute(&self) -> Result<()> {
        match &self.command {
            Command::Inspect(command) => command.execute(),
            Command::Verify(command) => command.execute(),
            Command::Run(command) => command.execute(),
            Command::Test(command) => command.execute(),
            Command::Bench(command) => command.execute(),
            Command::Profile(command) => command.execute(),
            Command::Check(command) => command.execute(),
            Command::Completions(command) => command.execute(Self::command()),
        }
    }
}
