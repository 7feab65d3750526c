//! The second stage: which file of a source plays which part.

use std::path::{Path, PathBuf};

use super::contents::Contents;
use super::dependencies;
use super::part::{MANIFEST, Part, has_extension, is_hidden};
use super::source::{Entry, Listing, Source};
use crate::format::library::Library;
use crate::format::magic::{self, Magic};
use crate::value::{Error, Result, bail, error, list};

pub(super) const UNCOMPILED: &[&str] = &["onnx", "pb", "tflite", "pt", "pth", "h5", "keras", "safetensors"];

/// A file for each part that a model has.
pub(super) struct Parts<'a> {
    /// What to call the model in messages.
    pub path: PathBuf,
    pub kernels: Kernels,
    pub program: ProgramFile,
    /// Called only if the program turns out to need a params file.
    pub params: Box<dyn FnOnce() -> Result<Option<Contents>> + 'a>,
    pub metadata: Option<Contents>,
    /// A manifest that cannot be read matters only to `verify`.
    pub manifest: Result<Option<Contents>>,
}

/// The library is parsed here already, since it names the other files that it needs.
pub(super) struct Kernels {
    pub file: Contents,
    pub library: Library,
    /// Libraries from the model's folder, each after those that it needs.
    pub dependencies: Vec<(PathBuf, Contents)>,
}

pub(super) enum ProgramFile {
    Executable(Contents),
    Graph(Contents),
    /// The program is in the library. If it is not, this is the error.
    Absent(Error),
}

impl Kernels {
    pub fn new(file: Contents, source: &dyn Source) -> Result<Self> {
        let library = file.parse(Library::parse)?;
        let dependencies = dependencies::gather(&library, source)?;
        Ok(Self { file, library, dependencies })
    }
}

impl ProgramFile {
    pub fn new(
        executable: Option<Contents>,
        graph: Option<Contents>,
        absent: impl FnOnce() -> Error,
    ) -> Result<Self> {
        Ok(match (executable, graph) {
            (Some(executable), Some(graph)) => {
                let both = list([executable.path(), graph.path()]);
                bail!(InvalidModel, "expected a VM executable or a graph, found both: {both}; remove one");
            }
            (Some(executable), None) => Self::Executable(executable),
            (None, Some(graph)) => Self::Graph(graph),
            (None, None) => Self::Absent(absent()),
        })
    }
}

/// The parts of the one model in a folder, whatever their stems.
pub(super) fn in_folder(source: &dyn Source) -> Result<Parts<'_>> {
    let mut listing = source.list(Path::new(""))?;
    listing.retain(|name, _| !is_hidden(name));
    let candidates = Candidates { source, listing };
    let Some(library) = candidates.take(Part::Library)? else { return Err(candidates.explain_no_library()) };
    let kernels = Kernels::new(library, source)?;
    let program = candidates.program(|| {
        error!(
            InvalidModel,
            "{} holds only kernels: expected a VM executable (code.ro) or a graph (compiled_model.json) in its \
             folder, found {}",
            kernels.file.path().display(),
            list(candidates.files())
        )
    })?;
    candidates.into_parts(source.path().into(), kernels, program)
}

/// The library `name`, and the parts beside it that have its stem.
pub(super) fn of_library<'a>(source: &'a dyn Source, name: &Path) -> Result<Parts<'a>> {
    let kernels = Kernels::new(source.take(name, Part::Library)?, source)?;
    let mut listing = source.list_if_possible(Path::new(""))?;
    listing.retain(|other, _| {
        other != name && other.file_stem() == name.file_stem() || other == Path::new(MANIFEST)
    });
    let candidates = Candidates { source, listing };
    let path = kernels.file.path().to_owned();
    let program = match kernels.library.has_program() {
        true => ProgramFile::Absent(only_kernels(&path)),
        false => candidates.program(|| only_kernels(&path))?,
    };
    candidates.into_parts(path, kernels, program)
}

pub(super) fn only_kernels(library: &Path) -> Error {
    error!(
        InvalidModel,
        "{} holds only kernels: give the folder that also has the model's VM executable (code.ro) or graph, or \
         name that part too",
        library.display()
    )
}

pub(super) fn uncompiled(path: &Path) -> Error {
    error!(
        Unsupported,
        "{} has not been compiled: compile it with dlr-compile, Apache TVM or SageMaker Neo; \
         dlr's docs/guide.md shows how for ONNX",
        path.display()
    )
}

struct Candidates<'a> {
    source: &'a dyn Source,
    listing: Listing,
}

impl<'a> Candidates<'a> {
    fn into_parts(self, path: PathBuf, kernels: Kernels, program: ProgramFile) -> Result<Parts<'a>> {
        let metadata = self.take_if_any(Part::Metadata)?;
        let manifest = self.take_if_any(Part::Manifest);
        Ok(Parts { path, kernels, program, params: Box::new(move || self.params()), metadata, manifest })
    }

    fn program(&self, absent: impl FnOnce() -> Error) -> Result<ProgramFile> {
        ProgramFile::new(self.take(Part::Executable)?, self.take(Part::Graph)?, || {
            let mut json = self.files().filter(|name| Part::Graph.fits(name));
            let unreadable = json.find_map(|name| self.source.head(name, 1).err());
            unreadable
                .or(self.broken_link(Part::Executable))
                .or(self.broken_link(Part::Graph))
                .unwrap_or_else(absent)
        })
    }

    fn params(&self) -> Result<Option<Contents>> {
        if let Some(file) = self.take_if_any(Part::Params)? {
            return Ok(Some(file));
        }
        // Late-bound constants go by whatever name the user chose.
        self.take_only(Part::Params, self.files().filter(|name| self.holds(name, Part::Params)).collect())
    }

    fn files(&self) -> impl Iterator<Item = &Path> {
        self.listing.iter().filter(|(_, entry)| **entry == Entry::File).map(|(name, _)| name.as_path())
    }

    /// For a part that a model can do without, so that a link to nothing would pass unnoticed.
    fn take_if_any(&self, part: Part) -> Result<Option<Contents>> {
        match self.take(part)? {
            None => self.broken_link(part).map_or(Ok(None), Err),
            file => Ok(file),
        }
    }

    /// The one file with a fitting name. Among several, only those whose contents fit too are counted.
    fn take(&self, part: Part) -> Result<Option<Contents>> {
        let mut names: Vec<_> = self.files().filter(|name| part.fits(name)).collect();
        // Folders are full of JSON that is no graph.
        if names.len() > 1 || part == Part::Graph {
            let real: Vec<_> = names.iter().copied().filter(|name| self.holds(name, part)).collect();
            if !real.is_empty() || part == Part::Graph {
                names = real;
            }
        }
        self.take_only(part, names)
    }

    fn take_only(&self, part: Part, names: Vec<&Path>) -> Result<Option<Contents>> {
        match names[..] {
            [] => Ok(None),
            [name] => self.source.take(name, part).map(Some),
            _ if part == Part::Library => bail!(
                InvalidModel,
                "{}: expected one {part}, found {}; give the path of one, which takes the parts with its stem",
                self.source.path().display(),
                list(names)
            ),
            _ => bail!(
                InvalidModel,
                "{}: expected one {part}, found {}; remove all but one, or name the parts with Artifact::builder",
                self.source.path().display(),
                list(names)
            ),
        }
    }

    fn holds(&self, name: &Path, part: Part) -> bool {
        let head = |most| self.source.head(name, most).unwrap_or_default();
        let magic = || magic::sniff(&head(magic::HEAD_BYTES));
        match part {
            Part::Library => {
                let parsed = self.source.read(name, part).and_then(|file| file.parse(Library::parse));
                // A damaged library may still be the one that was meant.
                parsed.map_or_else(|_| magic() == Magic::Elf, |library| library.is_model())
            }
            Part::Executable => magic() == Magic::Executable,
            Part::Graph => {
                // One of these words comes early in any graph, however its keys are ordered.
                let head = head(1 << 20);
                let has = |key: &&str| memchr::memmem::find(&head, key.as_bytes()).is_some();
                ["\"tvm_op\"", "\"node_row_ptr\"", "\"dltype\""].iter().any(has)
            }
            Part::Params => magic() == Magic::Params,
            Part::Metadata | Part::Manifest => magic() == Magic::Json,
        }
    }

    fn broken_link(&self, part: Part) -> Option<Error> {
        self.listing.iter().find_map(|(name, entry)| match entry {
            Entry::BrokenLink { target } if part.fits(name) => Some(error!(
                InvalidModel,
                "{}: expected a {part}, found a link to {target:?}, which leads to no file",
                self.source.path().join(name).display()
            )),
            _ => None,
        })
    }

    fn explain_no_library(&self) -> Error {
        let place = self.source.path().display();
        let find = |extensions| self.files().find(|name| has_extension(name, extensions));
        let is_compiled = find(&["ro", "params"]).is_some();
        let packed_objects = self.files().find(|name| ["mod.tar", "lib.tar"].map(Path::new).contains(name));
        let archive = find(&["gz", "tgz", "tar", "xz", "zip", "zst", "bz2"]);
        if let Some(broken) = self.broken_link(Part::Library) {
            broken
        } else if let Some(objects) = packed_objects.or(find(&["o", "a"])) {
            error!(
                Unsupported,
                "{place}: {objects:?} holds kernels that have not been linked; link them with `cc -shared` into a \
                 .so file, or compile with tvmc's `--output-format so`"
            )
        } else if let Some(archive) = archive.filter(|_| !is_compiled) {
            error!(
                InvalidModel,
                "{place}: found no kernel library; if {archive:?} is the model, give its path"
            )
        } else if let Some(source) = find(UNCOMPILED).filter(|_| !is_compiled) {
            uncompiled(&self.source.path().join(source))
        } else {
            error!(
                InvalidModel,
                "{place}: expected a kernel library such as compiled.so, found {}",
                list(self.files())
            )
        }
    }
}
