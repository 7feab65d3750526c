//! The runtime under test, and each model in the form that it reads.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use dlr::{Artifact, Model, ModelBuilder, Runtime};
use dlr_testkit::{built, copy_of, fixture, with_layout};
use serde_json::Value;
use tempfile::TempDir;

use crate::placement::place;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Subject {
    Builtin,
    Libdlr,
    Libtvm,
}

/// Makes a test of each function for each of the runtimes.
macro_rules! test_on {
    ($subjects:tt: $($function:ident),+ $(,)?) => {
        $(mod $function { test_on!(@each $function $subjects); })+
    };
    (@each $function:ident [$($subject:ident),+]) => {$(
        #[test]
        fn $subject() {
            super::$function($crate::subject::Subject::named(stringify!($subject)));
        }
    )+};
}

impl Subject {
    pub const ALL: [Self; 3] = [Self::Builtin, Self::Libdlr, Self::Libtvm];

    pub fn named(name: &str) -> Self {
        Self::ALL.into_iter().find(|subject| subject.name() == name).expect("a runtime's name")
    }

    pub fn name(self) -> &'static str {
        ["builtin", "libdlr", "libtvm"][self as usize]
    }

    /// The file of a C++ runtime.
    pub fn library(self) -> &'static Path {
        static PATHS: [OnceLock<PathBuf>; 3] = [const { OnceLock::new() }; 3];
        let file = if self == Self::Libdlr { "libdlr.so" } else { "libtvm_runtime.so" };
        PATHS[self as usize].get_or_init(|| built(self.name()).join(file))
    }

    pub fn open(self, library: impl AsRef<Path>) -> dlr::Result<Runtime> {
        if self == Self::Libdlr { Runtime::libdlr(library) } else { Runtime::libtvm(library) }
    }

    pub fn runtime(self) -> Runtime {
        static RUNTIMES: [OnceLock<Runtime>; 3] = [const { OnceLock::new() }; 3];
        let open =
            || if self == Self::Builtin { Runtime::builtin() } else { self.open(self.library()).unwrap() };
        place(RUNTIMES[self as usize].get_or_init(open).clone())
    }

    pub fn builder(self) -> ModelBuilder {
        Model::builder().runtime(self.runtime())
    }

    /// A copy of a fixture, for libdlr in layout G1.
    pub fn folder(self, name: &str) -> TempDir {
        let has_g1 = fixture(name).join("layouts/g1.ro").exists();
        if self == Self::Libdlr && has_g1 { with_layout(name, "g1") } else { copy_of(fixture(name)) }
    }

    pub fn try_load(self, folder: impl AsRef<Path>) -> dlr::Result<Model> {
        self.builder().load(&Artifact::open(folder)?)
    }

    /// Loads a fixture, whose files are gone by the time it runs.
    pub fn load(self, name: &str) -> Model {
        self.try_load(self.folder(name)).unwrap()
    }
}

pub fn edit_json(path: impl AsRef<Path>, edit: impl FnOnce(&mut Value)) {
    let mut document = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
    edit(&mut document);
    fs::write(path, document.to_string()).unwrap();
}

pub fn edit_metadata(folder: impl AsRef<Path>, edit: impl FnOnce(&mut Value)) {
    edit_json(folder.as_ref().join("compiled.meta"), edit);
}

/// Replaces each `old` in a file with a `new` of the same length. There must be one.
pub fn patch(path: impl AsRef<Path>, old: &[u8], new: &[u8]) {
    let mut bytes = fs::read(&path).unwrap();
    let starts: Vec<_> = (0..bytes.len()).filter(|&start| bytes[start..].starts_with(old)).collect();
    assert!(!starts.is_empty(), "\"{}\" is not in {}", old.escape_ascii(), path.as_ref().display());
    starts.into_iter().for_each(|start| bytes[start..][..old.len()].copy_from_slice(new));
    fs::write(path, bytes).unwrap();
}
