//! A model's files, read and verified, before any of its code has run.
#![forbid(unsafe_code)]

#[cfg(feature = "archive")]
mod archive;
mod assemble;
mod builder;
mod dependencies;
mod digest;
mod discover;
mod folder;
mod integrity;
mod lookup;
mod part;
mod signature;

use std::collections::HashMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub(crate) use assemble::Files;
pub use builder::ArtifactBuilder;
pub use lookup::FromMetadata;
#[cfg(any(feature = "libdlr", feature = "libtvm"))]
pub(crate) use part::Contents;
pub(crate) use part::Weight;
pub(crate) use signature::Signature;

use crate::format::executable::Executable;
use crate::format::graph::Graph;
use crate::format::library::Library;
use crate::format::metadata::Metadata;
use crate::{KernelInfo, Key, Layout, Result, TensorInfo};

/// A compiled model, read into memory and verified. No native code runs until it is loaded.
///
/// Clones share everything, and so do the weights of all the models that the built-in runtime
/// loads from it. Later changes to the files do not reach it.
///
/// ```
/// # std::env::set_current_dir(dlr_testkit::fixtures())?;
/// let artifact = dlr::Artifact::open("dense_softmax")?;
/// assert_eq!(artifact.kind(), dlr::ModelKind::RelayVm);
/// assert_eq!(artifact.input_info()[0].to_string(), r#""x": float32[?, 16]"#);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Artifact(pub(crate) Arc<Inner>);

pub(crate) struct Inner {
    path: PathBuf,
    pub files: Files,
    pub library: Library,
    pub program: Program,
    pub metadata: Option<Metadata>,
    pub signature: Arc<Signature>,
}

pub(crate) enum Program {
    /// A constant is `None` if it is late-bound and was not supplied.
    Vm {
        executable: Executable,
        constants: Vec<Option<Weight>>,
    },
    Graph {
        graph: Graph,
        weights: HashMap<String, Weight>,
    },
    Treelite,
    Relax,
}

/// What executes a model.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ModelKind {
    /// TVM's Relay virtual machine.
    RelayVm,
    /// TVM's graph executor.
    Graph,
    /// A decision-tree ensemble, which only libdlr runs.
    Treelite,
    /// TVM's successor to Relay, which no runtime of this crate runs.
    Relax,
}

/// `relayvm`, `graph`, `treelite` or `relax`.
impl fmt::Display for ModelKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::RelayVm => "relayvm",
            Self::Graph => "graph",
            Self::Treelite => "treelite",
            Self::Relax => "relax",
        })
    }
}

impl Artifact {
    /// Opens a model's folder, its `.tar.gz` or `.tar` archive, or a library that holds it all.
    ///
    /// # Errors
    /// If a part is missing, ambiguous, unreadable, damaged or past a limit. A model that merely
    /// cannot run here still opens; [`Runtime::supports`](crate::Runtime::supports) says why not.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        discover::at(path.as_ref())?.assemble()
    }

    /// Opens a `.tar.gz` or `.tar` archive from a stream, such as the slice of `include_bytes!`.
    ///
    /// # Errors
    /// As for [`open`](Self::open).
    #[cfg(feature = "archive")]
    pub fn from_archive(source: impl std::io::Read) -> Result<Self> {
        discover::in_folder(archive::read(Path::new("<archive>"), source)?)?.assemble()
    }

    /// Starts an artifact whose parts are named one by one.
    pub fn builder<'a>() -> ArtifactBuilder<'a> {
        ArtifactBuilder::default()
    }

    /// What executes the model.
    pub fn kind(&self) -> ModelKind {
        match self.0.program {
            Program::Vm { .. } => ModelKind::RelayVm,
            Program::Graph { .. } => ModelKind::Graph,
            Program::Treelite => ModelKind::Treelite,
            Program::Relax => ModelKind::Relax,
        }
    }

    /// The version of TVM that wrote a VM model, such as `0.8.dev0`. No other kind records one.
    pub fn tvm_version(&self) -> Option<&str> {
        self.executable().map(|executable| executable.version.as_str())
    }

    /// The layout of a VM model's executable.
    pub fn layout(&self) -> Option<Layout> {
        self.executable().map(|executable| executable.layout)
    }

    /// The architecture that the kernels were built for, named as in [`std::env::consts::ARCH`].
    pub fn architecture(&self) -> &str {
        self.0.library.architecture
    }

    /// The operating system that the kernels were built for, named as in [`std::env::consts::OS`].
    pub fn os(&self) -> &str {
        self.0.library.os
    }

    /// The declared inputs.
    pub fn input_info(&self) -> &[TensorInfo] {
        &self.0.signature.inputs
    }

    /// The declared outputs. A VM model without metadata declares none: even their number is
    /// known only from a run.
    pub fn output_info(&self) -> Option<&[TensorInfo]> {
        self.0.signature.outputs.as_deref()
    }

    /// Whether there is such an input.
    pub fn has_input(&self, key: impl Key) -> bool {
        key.selector().position(self.input_info()).is_some()
    }

    /// Whether such an output is declared.
    pub fn has_output(&self, key: impl Key) -> bool {
        key.selector().position(self.output_info().unwrap_or_default()).is_some()
    }

    /// The names of a graph's weights. A VM model's have none.
    pub fn weight_names(&self) -> impl ExactSizeIterator<Item = &str> {
        self.0.signature.weights.iter().map(String::as_str)
    }

    /// The size of the weights, apart from any that are compiled into the kernels.
    pub fn weight_bytes(&self) -> usize {
        match &self.0.program {
            Program::Vm { constants, .. } => {
                constants.iter().flatten().map(|weight| weight.bytes().len()).fold(0, usize::saturating_add)
            }
            Program::Graph { weights, .. } => weights.values().map(|weight| weight.bytes().len()).sum(),
            Program::Treelite | Program::Relax => 0,
        }
    }

    /// The kernels that the model calls, each once.
    pub fn kernels(&self) -> &[KernelInfo] {
        match &self.0.program {
            Program::Vm { executable, .. } => &executable.kernels,
            Program::Graph { graph, .. } => &graph.kernels,
            Program::Treelite | Program::Relax => &[],
        }
    }

    /// A VM model's bytecode as text. It is meant for people, and its form may change.
    pub fn disassembly(&self) -> Option<impl fmt::Display + '_> {
        self.executable()
    }

    /// What to call the model in messages.
    pub(crate) fn path(&self) -> &Path {
        &self.0.path
    }

    pub(crate) fn executable(&self) -> Option<&Executable> {
        match &self.0.program {
            Program::Vm { executable, .. } => Some(executable),
            _ => None,
        }
    }

    pub(crate) fn metadata_text(&self, path: &str) -> Option<&str> {
        self.0.metadata.as_ref()?.text(path)
    }
}

impl fmt::Debug for Artifact {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Artifact")
            .field("path", &self.path())
            .field("kind", &self.kind())
            .finish_non_exhaustive()
    }
}
