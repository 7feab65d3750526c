use anyhow::Result;
use clap::{Args, Command};
use clap_complete::Shell;

use crate::console;

/// Print a completion script for a shell
#[derive(Args)]
pub struct Completions {
    /// The shell that will read the script
    shell: Shell,
}

impl Completions {
    pub fn execute(&self, mut command_line: Command) -> Result<()> {
        // Into memory, because the generator panics if a write fails.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut command_line, "dlr", &mut script);
        console::print_verbatim(&script)
    }
}
