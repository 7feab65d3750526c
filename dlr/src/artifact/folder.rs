//! The files around a model, on disk or from an archive.

use std::collections::BTreeMap;
use std::fs;
use std::io::Read;
use std::path::{Component, Path, PathBuf};

use super::digest;
use super::part::{Contents, open_file};
use crate::error::{bail, error};
use crate::{Error, Result, limits};

#[derive(Debug, Default)]
pub(crate) struct Folder {
    /// The folder as the user named it, or the archive's path and then its top folder.
    pub path: PathBuf,
    /// Where to read, whatever becomes of the working directory. `None` for an archive.
    directory: Option<PathBuf>,
    /// By their paths from the folder. Those in sub-folders on disk are listed only on demand.
    files: BTreeMap<PathBuf, Stored>,
}

#[derive(Debug)]
pub(super) enum Stored {
    OnDisk,
    #[cfg_attr(not(feature = "archive"), expect(dead_code))]
    InMemory(Contents),
    /// An archive's entry that can play no part in the model, kept only to be verified.
    #[cfg_attr(not(feature = "archive"), expect(dead_code))]
    Digest {
        digest: String,
        len: u64,
    },
}

impl Folder {
    pub fn on_disk(path: &Path) -> Result<Self> {
        let directory = std::path::absolute(Path::new(".").join(path)).map_err(Error::io)?;
        let mut folder = Self { path: path.into(), directory: Some(directory), files: BTreeMap::new() };
        folder.files = folder.list(Path::new(""))?.0.into_iter().map(|name| (name, Stored::OnDisk)).collect();
        Ok(folder)
    }

    #[cfg(feature = "archive")]
    pub(super) fn unpacked(path: PathBuf, files: BTreeMap<PathBuf, Stored>) -> Self {
        Self { path, directory: None, files }
    }

    /// The files and the folders directly in `subfolder`, on disk. Links to folders are left out.
    fn list(&self, subfolder: &Path) -> Result<(Vec<PathBuf>, Vec<PathBuf>)> {
        let (mut files, mut folders) = (Vec::new(), Vec::new());
        let Some(directory) = &self.directory else { return Ok((files, folders)) };
        let place = self.path.join(subfolder);
        let failed = |cause| Error::io(cause).within(place.display());
        for (count, entry) in fs::read_dir(directory.join(subfolder)).map_err(failed)?.enumerate() {
            limits::check("the number of files", count as u64 + 1, limits::FILES)
                .map_err(|error| error.within(place.display()))?;
            let entry = entry.map_err(failed)?;
            let kind = entry.file_type().map_err(failed)?;
            if kind.is_dir() {
                folders.push(subfolder.join(entry.file_name()));
            } else if kind.is_file() || entry.path().is_file() {
                files.push(subfolder.join(entry.file_name()));
            }
        }
        Ok((files, folders))
    }

    /// The files at the top that are not hidden, as the `._` copies that macOS leaves are.
    pub fn names(&self) -> impl Iterator<Item = &Path> {
        self.files
            .keys()
            .map(PathBuf::as_path)
            .filter(|name| name.components().count() == 1 && !is_hidden(name))
    }

    /// Every file at any depth, as far as the limit on their number and permissions allow.
    pub fn all_names(&self) -> Vec<PathBuf> {
        if self.directory.is_none() {
            return self.files.keys().cloned().collect();
        }
        let (mut names, mut pending) = (Vec::new(), std::collections::VecDeque::from([PathBuf::new()]));
        let mut seen = 0;
        while let Some(subfolder) = pending.pop_front().filter(|_| seen < limits::FILES) {
            let (files, folders) = self.list(&subfolder).unwrap_or_default();
            seen += (files.len() + folders.len()) as u64;
            names.extend(files);
            pending.extend(folders);
        }
        names
    }

    /// The listed file that equals `wanted`, which comes from a model and so is only compared.
    pub fn find(&self, wanted: &Path) -> Option<PathBuf> {
        if let Some((name, _)) = self.files.get_key_value(wanted) {
            return Some(name.clone());
        }
        let mut subfolder = PathBuf::new();
        for step in wanted.parent()?.components().filter(|step| *step != Component::CurDir) {
            let inner = subfolder.join(step);
            subfolder = self.list(&subfolder).ok()?.1.into_iter().find(|folder| *folder == inner)?;
        }
        self.list(&subfolder).ok()?.0.into_iter().find(|name| name == wanted)
    }

    /// Where a file is on disk, unless it is in an archive.
    pub fn disk_path(&self, name: &Path) -> Option<PathBuf> {
        self.directory.as_ref().map(|directory| directory.join(name))
    }

    /// Up to `most` bytes from the start of a file, or none if it cannot be read.
    pub fn head(&self, name: &Path, most: usize) -> Vec<u8> {
        let mut head = Vec::new();
        if let Ok((source, _)) = self.open(name)
            && source.take(most as u64).read_to_end(&mut head).is_err()
        {
            head.clear();
        }
        head
    }

    pub fn read(&self, name: &Path, limit: u64) -> Result<Contents> {
        if let Some(Stored::Digest { len, .. }) = self.files.get(name) {
            limits::check("the size in bytes", *len, limit)
                .map_err(|error| error.within(self.path.join(name).display()))?;
        }
        let (source, len) = self.open(name)?;
        Contents::read(self.path.join(name), len, limit, source)
    }

    /// Like `read`, but moves a file that is already in memory out of the folder.
    pub fn take(&mut self, name: &Path, limit: u64) -> Result<Contents> {
        let is_ready =
            |stored: &Stored| matches!(stored, Stored::InMemory(file) if file.bytes().len() as u64 <= limit);
        if self.files.get(name).is_some_and(is_ready)
            && let Some(Stored::InMemory(mut contents)) = self.files.remove(name)
        {
            contents.path = self.path.join(name);
            return Ok(contents);
        }
        self.read(name, limit)
    }

    pub fn digest(&self, name: &Path) -> Result<String> {
        match self.files.get(name) {
            Some(Stored::Digest { digest, .. }) => Ok(digest.clone()),
            _ => digest::of_stream(self.open(name)?.0)
                .map_err(|cause| Error::io(cause).within(self.path.join(name).display())),
        }
    }

    fn open(&self, name: &Path) -> Result<(Box<dyn Read + '_>, u64)> {
        match self.files.get(name) {
            Some(Stored::InMemory(file)) => Ok((Box::new(file.bytes()), file.bytes().len() as u64)),
            Some(Stored::Digest { .. }) => {
                bail!(InvalidModel, "{name:?} was not kept from {}", self.path.display())
            }
            Some(Stored::OnDisk) | None => {
                let path =
                    self.disk_path(name).ok_or_else(|| error!(InvalidModel, "there is no {name:?}"))?;
                open_file(&path).map(|(file, len)| (Box::new(file) as _, len))
            }
        }
    }
}

pub(super) fn is_hidden(name: &Path) -> bool {
    name.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
}

pub(super) fn has_extension(name: &Path, extensions: &[&str]) -> bool {
    name.extension().is_some_and(|found| extensions.iter().any(|known| found.eq_ignore_ascii_case(known)))
}
