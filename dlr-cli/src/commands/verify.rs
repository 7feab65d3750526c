use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use dlr::Artifact;

use super::arguments::MODEL_HELP;
use crate::console;

/// Check a model's files against its manifest; runs no model code
#[derive(Args)]
pub struct Verify {
    #[arg(help = MODEL_HELP)]
    model: PathBuf,
}

impl Verify {
    pub fn execute(&self) -> Result<()> {
        Artifact::open(&self.model)?.verify()?;
        console::print(format_args!("{} matches its manifest", self.model.display()))
    }
}
