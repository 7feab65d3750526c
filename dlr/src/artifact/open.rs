//! From a path to an artifact, through the three stages.

use std::path::Path;

use super::assembly::assemble;
use super::contents::{open_file, read_head};
use super::opened::Artifact;
use super::part::has_extension;
use super::roles::{self, Parts};
#[cfg(feature = "archive")]
use super::source::Archive;
use super::source::{Folder, Source};
use crate::format::magic::{self, Magic};
use crate::value::{Error, Result, bail};

/// How often a folder is read before its being replaced yet again is put up with.
const ATTEMPTS: usize = 4;

impl Artifact {
    /// Opens a model's folder, its `.tar.gz` or `.tar` archive, or its library, which takes the
    /// files beside it that have its stem.
    ///
    /// All the parts come from one version, even if a link or a folder is swapped meanwhile.
    ///
    /// # Errors
    /// If a part is missing, ambiguous, unreadable, damaged or past a limit. A model that merely
    /// cannot run here still opens; [`Runtime::supports`](crate::Runtime::supports) says why not.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        open(path.as_ref())
    }

    /// Opens a `.tar.gz` or `.tar` archive from a stream, such as the slice of `include_bytes!`.
    ///
    /// Until the stream ends, every entry that could be a part of a model is held in memory.
    ///
    /// # Errors
    /// As for [`open`](Self::open).
    #[cfg(feature = "archive")]
    pub fn from_archive(source: impl std::io::Read) -> Result<Self> {
        from_source(Archive::from_stream(Path::new("<archive>"), source)?, roles::in_folder)
    }
}

fn open(path: &Path) -> Result<Artifact> {
    if path.is_dir() {
        return from_folder(path, roles::in_folder);
    }
    let within = |error: Error| error.within(path.display());
    let (file, _) = open_file(path).map_err(within)?;
    let magic = magic::sniff(&read_head(&file, magic::HEAD_BYTES).map_err(Error::io).map_err(within)?);
    if matches!(magic, Magic::Gzip | Magic::Tar) || has_extension(path, &["tar"]) {
        #[cfg(feature = "archive")]
        return from_source(Archive::from_file(path, file)?, roles::in_folder);
        #[cfg(not(feature = "archive"))]
        bail!(Unsupported, "{} is an archive: unpack it, or enable dlr's `archive` feature", path.display());
    }
    drop(file);
    if has_extension(path, roles::UNCOMPILED) {
        return Err(roles::uncompiled(path));
    }
    if let Magic::Packed(format) = magic {
        bail!(Unsupported, "{}: {}", path.display(), magic::explain_packed(format));
    }
    if has_extension(path, &["ro", "meta", "json", "params"]) {
        bail!(InvalidModel, "{} is only one part of a model: give the folder that holds it", path.display());
    }
    let (folder, name) = split(path);
    from_folder(folder, |source| roles::of_library(source, name))
}

/// A file's folder, and its name in it.
pub(super) fn split(path: &Path) -> (&Path, &Path) {
    path.parent().zip(path.file_name().map(Path::new)).unwrap_or((Path::new(""), path))
}

/// An update often deletes the old version at once, so what was read during one is read again.
pub(super) fn from_folder(path: &Path, cast: impl Fn(&dyn Source) -> Result<Parts>) -> Result<Artifact> {
    let mut attempts = 1..ATTEMPTS;
    loop {
        let folder = Folder::open(path)?;
        let assembled = cast(&folder).and_then(assemble);
        if attempts.next().is_none() || !folder.is_superseded() {
            return Ok(Artifact::new(assembled?, Box::new(folder)));
        }
    }
}

pub(super) fn from_source(
    source: impl Source + 'static,
    cast: impl Fn(&dyn Source) -> Result<Parts>,
) -> Result<Artifact> {
    let assembled = assemble(cast(&source)?)?;
    Ok(Artifact::new(assembled, Box::new(source)))
}
