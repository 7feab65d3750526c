//! Other people's models, compiled by this project, against onnxruntime and OpenVINO.

mod chart;
mod figures;
mod fma;
mod measure;
mod report;

use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Result, ensure};
use dlr_testkit::repository;

use crate::measure::Effort;

/// The tables and the chart, for the models of those names or else for all.
pub fn compare(names: &[String], machine: &str, effort: Effort) -> Result<(String, String)> {
    let folders = build(names)?;
    let limit = fma::limit()?;
    let models = folders.iter().map(|folder| measure::model(folder, effort)).collect::<Result<Vec<_>>>()?;
    // A virtual machine's speed varies, and the limit is the most that it reaches.
    let limit = limit.max(fma::limit()?);
    Ok((report::markdown(machine, limit, &models), chart::svg(machine, &models)))
}

fn build(names: &[String]) -> Result<Vec<PathBuf>> {
    let mut tool = Command::new("python3");
    tool.args(["-m", "models", "zoo"]).args(names).current_dir(repository()).stderr(Stdio::inherit());
    let output = tool.output()?;
    ensure!(output.status.success(), "`python3 -m models zoo` failed; its message is above");
    Ok(String::from_utf8(output.stdout)?.lines().map(PathBuf::from).collect())
}
