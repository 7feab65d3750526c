//! Other people's models, compiled by this project, against onnxruntime, OpenVINO and LiteRT.

mod chart;
mod figures;
mod fma;
mod measure;
mod report;
mod variants;

use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Result, ensure};
use dlr_testkit::repository;

use crate::measure::Effort;
use crate::page::SECTION;

/// The tables and the chart, for the models of those names or else for all.
pub fn compare(names: &[String], machine: &str, effort: Effort) -> Result<(String, String)> {
    let folders = build(&[], names)?;
    let limit = fma::limit()?;
    let models = folders.iter().map(|folder| measure::model(folder, effort)).collect::<Result<Vec<_>>>()?;
    // The peak is measured again and the higher kept, since a virtual machine's speed varies.
    let limit = limit.max(fma::limit()?);
    Ok((report::markdown(machine, limit, &models), chart::svg(machine, &models)))
}

/// The table of what guards and open sizes cost those models.
pub fn compare_variants(names: &[String], machine: &str, effort: Effort) -> Result<String> {
    let models = build(&[], names)?.into_iter().zip(build(&["--variants"], names)?);
    let mut text =
        format!("{SECTION}Guards and open sizes\n\nMeasured on {machine}.\n\n{}", variants::HEADER);
    for (model, variants) in models {
        text += &variants::rows(&model, &variants, effort)?;
    }
    Ok(text)
}

fn build(options: &[&str], names: &[String]) -> Result<Vec<PathBuf>> {
    let mut tool = Command::new("python3");
    tool.args(["-m", "models", "zoo"]).args(options).args(names);
    let output = tool.current_dir(repository()).stderr(Stdio::inherit()).output()?;
    ensure!(output.status.success(), "`python3 -m models zoo` failed; its message is above");
    Ok(String::from_utf8(output.stdout)?.lines().map(PathBuf::from).collect())
}
