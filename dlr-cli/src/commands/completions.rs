use anyhow::Result;
use clap::{Args, CommandFactory};
use clap_complete::Shell;

use crate::{Cli, console};

/// Print a completion script for a shell
#[derive(Args)]
pub struct Completions {
    /// The shell that will read the script
    shell: Shell,
}

impl Completions {
    pub fn execute(&self) -> Result<()> {
        // Into memory, because the generator panics if a write fails.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "dlr", &mut script);
        console::print_verbatim(&script)
    }
}
