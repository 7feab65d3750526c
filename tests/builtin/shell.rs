//! Folders and archives as people's own tools leave them.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use dlr_testkit::fixture;
use tempfile::TempDir;

/// A temporary folder, with a copy of a fixture's files in `model`.
pub struct Workshop(TempDir);

impl Workshop {
    pub fn with(name: &str) -> Self {
        let workshop = Self(TempDir::new().unwrap());
        fs::create_dir(workshop.path("model")).unwrap();
        for entry in fs::read_dir(fixture(name)).unwrap().map(Result::unwrap).filter(|it| it.path().is_file())
        {
            fs::copy(entry.path(), workshop.path("model").join(entry.file_name())).unwrap();
        }
        workshop
    }

    /// Runs `script` in `model`.
    pub fn after(self, script: &str) -> Self {
        shell(&self.path("model"), script);
        self
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }
}

pub fn shell(folder: &Path, script: &str) {
    let output = Command::new("sh").args(["-ec", script]).current_dir(folder).output().unwrap();
    assert!(output.status.success(), "{script}\n{}", String::from_utf8_lossy(&output.stderr));
}
