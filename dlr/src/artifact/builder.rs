//! An artifact from parts that are named one by one.

use std::fmt;
use std::path::PathBuf;

use super::contents::Contents;
use super::open::{from_folder, from_source, split};
use super::opened::Artifact;
use super::part::Part;
use super::roles::{self, Kernels, Parts, ProgramFile};
use super::source::{NoFiles, Source};
use crate::value::{Result, bail};

impl Artifact {
    /// Starts an artifact whose parts are named one by one.
    pub fn builder<'a>() -> ArtifactBuilder<'a> {
        ArtifactBuilder::default()
    }
}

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
    library: Option<Given<'a>>,
    executable: Option<Given<'a>>,
    graph: Option<Given<'a>>,
    params: Option<Given<'a>>,
    metadata: Option<Given<'a>>,
}

macro_rules! parts {
    ($($by_path:ident, $by_bytes:ident: $what:literal;)*) => {$(
        #[doc = concat!("The path of ", $what, ".")]
        pub fn $by_path(self, path: impl Into<PathBuf>) -> Self {
            Self { $by_path: Some(Given::Path(path.into())), ..self }
        }

        #[doc = concat!("The contents of ", $what, ". They need not be aligned.")]
        pub fn $by_bytes(self, bytes: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
            Self { $by_path: Some(Given::Bytes(bytes.as_ref())), ..self }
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
        match &self.library {
            Some(Given::Path(path)) => {
                let (folder, name) = split(path);
                from_folder(folder, |source| {
                    self.parts(path.clone(), source.read(name, Part::Library)?, source)
                })
            }
            Some(bytes) => from_source(NoFiles, |source| {
                self.parts("<model>".into(), bytes.read("<library>", Part::Library)?, source)
            }),
            None => bail!(InvalidModel, "a model needs a kernel library: call `library` or `library_bytes`"),
        }
    }

    /// `source` has the libraries that `library` depends on.
    fn parts(&self, path: PathBuf, library: Contents, source: &dyn Source) -> Result<Parts<'static>> {
        let read =
            |given: &Option<Given>, label, part| given.as_ref().map(|it| it.read(label, part)).transpose();
        let executable = read(&self.executable, "<executable>", Part::Executable)?;
        let graph = read(&self.graph, "<graph>", Part::Graph)?;
        let params = read(&self.params, "<params>", Part::Params)?;
        Ok(Parts {
            path,
            program: ProgramFile::new(executable, graph, || roles::only_kernels(library.path()))?,
            params: Box::new(|| Ok(params)),
            metadata: read(&self.metadata, "<metadata>", Part::Metadata)?,
            manifest: Ok(None),
            kernels: Kernels::new(library, source)?,
        })
    }
}

#[derive(Clone)]
enum Given<'a> {
    Path(PathBuf),
    Bytes(&'a [u8]),
}

impl Given<'_> {
    fn read(&self, label: &str, part: Part) -> Result<Contents> {
        match self {
            Self::Path(path) => Contents::read_file(path, part),
            Self::Bytes(bytes) => Contents::read(label.into(), bytes.len() as u64, part.limit(), *bytes),
        }
    }
}

impl fmt::Debug for Given<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Path(path) => path.fmt(f),
            Self::Bytes(bytes) => write!(f, "{} bytes", bytes.len()),
        }
    }
}
