//! Running the command in a scratch folder, as a user would.
#![allow(dead_code, reason = "each test program uses a part of this")]

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

pub struct Scratch(TempDir);

impl Scratch {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// Holds a copy of each of those fixtures, under its own name.
    pub fn with(fixtures: &[&str]) -> Self {
        let scratch = Self::new();
        fixtures.iter().for_each(|name| scratch.copy(dlr_testkit::fixture(name), name));
        scratch
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    /// Copies a file or a folder.
    pub fn copy(&self, from: impl AsRef<Path>, to: impl AsRef<Path>) {
        let from = self.path(from);
        if from.is_dir() {
            for entry in from.read_dir().unwrap().map(Result::unwrap) {
                self.copy(entry.path(), to.as_ref().join(entry.file_name()));
            }
        } else {
            self.write(to, self.read(from));
        }
    }

    pub fn write(&self, name: impl AsRef<Path>, content: impl AsRef<[u8]>) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    pub fn read(&self, name: impl AsRef<Path>) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    pub fn read_text(&self, name: &str) -> String {
        String::from_utf8(self.read(name)).unwrap()
    }

    pub fn remove(&self, name: &str) {
        let path = self.path(name);
        if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) }.unwrap();
    }

    pub fn names_in(&self, folder: &str) -> Vec<String> {
        let entries = self.path(folder).read_dir().unwrap();
        let mut names: Vec<_> =
            entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    pub fn edit_json(&self, name: &str, edit: impl FnOnce(&mut Value)) {
        let mut document = serde_json::from_slice(&self.read(name)).unwrap();
        edit(&mut document);
        self.write(name, document.to_string());
    }

    /// The shape and the elements of a file, as `npyz` decodes them.
    pub fn read_npy<T: npyz::Deserialize>(&self, name: &str) -> (Vec<u64>, Vec<T>) {
        let bytes = self.read(name);
        let file = npyz::NpyFile::new(&bytes[..]).unwrap();
        (file.shape().to_vec(), file.into_vec().unwrap())
    }

    /// The command with the words of `line` as its arguments.
    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_dlr"));
        command.current_dir(self.0.path()).args(line.split_whitespace());
        for variable in ["DLR_RELAYVM_ALLOCATOR", "TVM_NUM_THREADS", "OMP_NUM_THREADS"] {
            command.env_remove(variable);
        }
        command
    }

    pub fn dlr(&self, line: &str) -> Finished {
        finish(&mut self.command(line))
    }

    /// For arguments that are not plain words.
    pub fn dlr_with(&self, line: &str, more: &[impl AsRef<OsStr>]) -> Finished {
        finish(self.command(line).args(more))
    }
}

pub fn finish(command: &mut Command) -> Finished {
    let output = command.output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Finished { status: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
}

#[derive(Debug)]
#[must_use]
pub struct Finished {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    /// Returns standard output.
    #[track_caller]
    pub fn succeeds(self) -> String {
        assert_eq!(self.status, Some(0), "{self:#?}");
        self.stdout
    }

    #[track_caller]
    pub fn json(self) -> Value {
        let stdout = self.succeeds();
        assert_eq!(stdout.lines().count(), 1, "{stdout}");
        serde_json::from_str(&stdout).unwrap()
    }

    /// Exit status 1, and a message with all those words. Returns standard output.
    #[track_caller]
    pub fn fails(self, words: &[&str]) -> String {
        assert_eq!(self.status, Some(1), "{self:#?}");
        assert!(self.stderr.lines().any(|line| line.starts_with("error: ")), "{self:#?}");
        assert_has(&self.stderr, words);
        self.stdout
    }

    #[track_caller]
    pub fn fails_as_bad_usage(self) {
        assert_eq!((self.status, self.stdout.as_str()), (Some(2), ""), "{self:#?}");
    }
}

#[track_caller]
pub fn assert_has(text: &str, words: &[&str]) {
    for word in words {
        assert!(text.contains(word), "no {word:?} in:\n{text}");
    }
}

/// A table's lines without their padding.
pub fn rows(table: &str) -> Vec<String> {
    table.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect()
}

/// A version 1.0 file, laid out as NumPy's description of the format says.
pub fn npy(descr: &str, fortran_order: bool, shape: &str, data: &[u8]) -> Vec<u8> {
    let order = if fortran_order { "True" } else { "False" };
    let header = format!("{{'descr': '{descr}', 'fortran_order': {order}, 'shape': {shape}, }}");
    let header = format!("{header:<117}\n");
    [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), data].concat()
}

pub fn floats(shape: &str, values: &[f32]) -> Vec<u8> {
    npy("<f4", false, shape, &values.iter().flat_map(|value| value.to_le_bytes()).collect::<Vec<_>>())
}
