//! Saving a run as a case, whole or not at all.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use dlr::{Outputs, Tensor, TensorView};
use dlr_cases::{Role, cases_folder, npy};

/// Accepts only a name that `dlr test` will find again.
pub fn parse_case_name(name: &str) -> Result<String, &'static str> {
    let forbidden = |character: char| std::path::is_separator(character) || character.is_control();
    if name.is_empty() || name.starts_with('.') || name.contains(forbidden) {
        return Err("expected a name without `/` or control characters that does not start with `.`");
    }
    Ok(name.to_owned())
}

pub struct Recording {
    cases: PathBuf,
    folder: PathBuf,
    replaces: bool,
}

impl Recording {
    /// Refuses what can be refused before the model runs.
    pub fn plan(model: &Path, name: &str, may_replace: bool) -> Result<Self> {
        let cases = cases_folder(model)?;
        let folder = cases.join(name);
        let exists = folder.symlink_metadata().is_ok();
        ensure!(may_replace || !exists, "{} already exists; --force replaces it", folder.display());
        Ok(Self { cases, folder, replaces: exists })
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn save(&self, inputs: &[Tensor], outputs: Outputs) -> Result<()> {
        self.stage_and_rename(inputs, outputs)
            .with_context(|| format!("cannot record {}", self.folder.display()))
    }

    fn stage_and_rename(&self, inputs: &[Tensor], outputs: Outputs) -> Result<()> {
        fs::create_dir_all(&self.cases)?;
        let mut staging = tempfile::Builder::new().prefix(".recording-").tempdir_in(&self.cases)?;
        let (new, old) = (staging.path().join("new"), staging.path().join("old"));
        fs::create_dir(&new)?;
        write_tensors(&new, Role::Input, inputs.iter().map(Tensor::view))?;
        write_tensors(&new, Role::Output, outputs.iter())?;
        if self.replaces {
            copy_other_files(&self.folder, &new)?;
            fs::rename(&self.folder, &old)?;
        }
        // This fails, as it should, if another process has recorded the case in the meantime.
        let renamed = fs::rename(&new, &self.folder);
        if renamed.is_err() && self.replaces && fs::rename(&old, &self.folder).is_err() {
            staging.disable_cleanup(true);
            return renamed.with_context(|| format!("the previous case is now in {}", old.display()));
        }
        Ok(renamed?)
    }
}

fn write_tensors<'a>(folder: &Path, role: Role, tensors: impl Iterator<Item = TensorView<'a>>) -> Result<()> {
    for (position, tensor) in tensors.enumerate() {
        let path = folder.join(role.file_name(position));
        npy::write(&path, tensor)?;
        // Devices lose power, and the rename must not reach the disk before the data.
        File::open(&path)?.sync_all()?;
    }
    Ok(())
}

/// Tolerances and notes are the user's own work, which a new recording keeps.
fn copy_other_files(from: &Path, to: &Path) -> Result<()> {
    for entry in fs::read_dir(from)? {
        let name = entry?.file_name();
        if ![Role::Input, Role::Output].iter().any(|role| role.owns(&name.to_string_lossy())) {
            fs::copy(from.join(&name), to.join(&name)).with_context(|| format!("cannot keep {name:?}"))?;
        }
    }
    Ok(())
}
