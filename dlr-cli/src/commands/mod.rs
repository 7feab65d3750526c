//! The subcommands, each with its own options.

mod bench;
mod check;
mod completions;
mod inspect;
mod profile;
mod run;
mod test;
mod verify;

use anyhow::Result;
use clap::Subcommand;
use clap::builder::RangedU64ValueParser;

const MODEL_HELP: &str = "The model's folder, .tar.gz or .tar archive, or single library";

#[derive(Subcommand)]
pub enum Command {
    Inspect(inspect::Inspect),
    Verify(verify::Verify),
    Run(run::Run),
    Test(test::Test),
    Bench(bench::Bench),
    Profile(profile::Profile),
    Check(check::Check),
    Completions(completions::Completions),
}

impl Command {
    pub fn execute(&self) -> Result<()> {
        match self {
            Self::Inspect(command) => command.execute(),
            Self::Verify(command) => command.execute(),
            Self::Run(command) => command.execute(),
            Self::Test(command) => command.execute(),
            Self::Bench(command) => command.execute(),
            Self::Profile(command) => command.execute(),
            Self::Check(command) => command.execute(),
            Self::Completions(command) => command.execute(),
        }
    }
}

/// Bounded because `bench` keeps the time of every iteration.
fn iteration_count() -> RangedU64ValueParser<u32> {
    RangedU64ValueParser::new().range(1..=10_000_000)
}

fn microseconds(duration: std::time::Duration) -> f64 {
    duration.as_nanos() as f64 / 1e3
}
