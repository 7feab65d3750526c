//! An artifact from parts that are named one by one.

use std::fmt;
use std::path::PathBuf;

use super::assemble::Sources;
use super::discover;
use super::folder::Folder;
use super::part::Contents;
use crate::error::bail;
use crate::limits::{BINARY_BYTES, GRAPH_BYTES, METADATA_BYTES};
use crate::{Artifact, Result};

/// Makes an [`Artifact`] from parts, each given by its path or as bytes.
///
/// ```
/// # std::env::set_current_dir(dlr_testkit::fixtures())?;
/// let artifact = dlr::Artifact::builder()
///     .library("add/compiled.so")
///     .executable("add/code.ro")
///     .metadata_bytes(r#"{"Model": {"Outputs": [{"name": "total"}]}}"#)
///     .open()?;
/// assert!(artifact.has_output("total"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ArtifactBuilder<'a> {
    library: Option<Source<'a>>,
    executable: Option<Source<'a>>,
    graph: Option<Source<'a>>,
    params: Option<Source<'a>>,
    metadata: Option<Source<'a>>,
}

macro_rules! parts {
    ($($by_path:ident, $by_bytes:ident: $what:literal;)*) => {$(
        #[doc = concat!("The path of ", $what, ".")]
        pub fn $by_path(self, path: impl Into<PathBuf>) -> Self {
            Self { $by_path: Some(Source::Path(path.into())), ..self }
        }

        #[doc = concat!("The contents of ", $what, ". They need not be aligned.")]
        pub fn $by_bytes(self, bytes: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
            Self { $by_path: Some(Source::Bytes(bytes.as_ref())), ..self }
        }
    )*};
}

impl<'a> ArtifactBuilder<'a> {
    parts! {
        library, library_bytes: "the kernel library (`compiled.so`), which every model has";
        executable, executable_bytes: "a VM model's executable (`code.ro`)";
        graph, graph_bytes: "a graph model's JSON (`compiled_model.json`)";
        params, params_bytes: "a graph's weights or a VM model's late-bound constants (`compiled.params`)";
        metadata, metadata_bytes: "the metadata (`compiled.meta`)";
    }

    /// Reads and verifies the parts. The artifact has its own copy of each.
    ///
    /// # Errors
    /// As for [`Artifact::open`].
    pub fn open(&self) -> Result<Artifact> {
        let read =
            |source: &Option<Source>, role, limit| source.as_ref().map(|it| it.read(role, limit)).transpose();
        let sources = match &self.library {
            Some(Source::Path(path)) => discover::beside_library(path)?,
            Some(bytes) => {
                Sources::new("<model>".into(), bytes.read("<library>", BINARY_BYTES)?, Folder::default())
            }
            None => bail!(InvalidModel, "a model needs a kernel library: call `library` or `library_bytes`"),
        };
        let sources = Sources {
            executable: read(&self.executable, "<executable>", BINARY_BYTES)?,
            graph: read(&self.graph, "<graph>", GRAPH_BYTES)?,
            params: read(&self.params, "<params>", BINARY_BYTES)?,
            metadata: read(&self.metadata, "<metadata>", METADATA_BYTES)?,
            ..sources
        };
        sources.assemble()
    }
}

#[derive(Clone)]
enum Source<'a> {
    Path(PathBuf),
    Bytes(&'a [u8]),
}

impl Source<'_> {
    fn read(&self, role: &str, limit: u64) -> Result<Contents> {
        match self {
            Self::Path(path) => Contents::read_file(path, limit),
            Self::Bytes(bytes) => Contents::read(role.into(), bytes.len() as u64, limit, *bytes),
        }
    }
}

impl fmt::Debug for Source<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Path(path) => path.fmt(f),
            Self::Bytes(bytes) => write!(f, "{} bytes", bytes.len()),
        }
    }
}
