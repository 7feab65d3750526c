//! One file of a model, held in memory so that nothing done to the original can reach it.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::part::Part;
use crate::value::{Buffer, Error, Result, ensure, limits};

/// Room to align a few thousand tensors without copying the file.
const SLACK: usize = 256 << 10;

/// A file as it was read. Clones share the bytes.
#[derive(Clone, Debug)]
pub(crate) struct Contents {
    path: PathBuf,
    buffer: Arc<Buffer>,
    len: usize,
}

impl Contents {
    /// Reads `len` bytes. `path` is what to call them in messages.
    pub(crate) fn read(path: PathBuf, len: u64, limit: u64, mut source: impl Read) -> Result<Self> {
        check_size(&path, len, limit)?;
        let len = len as usize;
        let within = |error: Error| error.within(path.display());
        let mut buffer = Buffer::zeroed(len + len.min(SLACK)).map_err(within)?;
        if let Some(pages) = buffer.pages() {
            pages.populate(len);
        }
        source.read_exact(&mut buffer[..len]).map_err(Error::io).map_err(within)?;
        Ok(Self { path, buffer: Arc::new(buffer), len })
    }

    pub(super) fn read_file(path: &Path, part: Part) -> Result<Self> {
        let (file, len) = open_file(path).map_err(|error| error.within(path.display()))?;
        Self::read(path.into(), len, part.limit(), file)
    }

    #[cfg(feature = "archive")]
    pub(super) fn renamed(self, path: PathBuf) -> Self {
        Self { path, ..self }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn bytes(&self) -> &[u8] {
        &self.buffer[..self.len]
    }

    pub(super) fn buffer(&self) -> &Buffer {
        &self.buffer
    }

    pub(super) fn parse<T>(&self, parse: impl FnOnce(&[u8]) -> Result<T>) -> Result<T> {
        parse(self.bytes()).map_err(|error| error.within(self.path.display()))
    }

    /// A buffer of at least `room` bytes that begins with the file. It is a copy only if it must be.
    pub(super) fn into_buffer(self, room: usize) -> Result<Buffer> {
        let shared = match Arc::try_unwrap(self.buffer) {
            Ok(buffer) if buffer.len() >= room => return Ok(buffer),
            Ok(too_small) => Arc::new(too_small),
            Err(shared) => shared,
        };
        let mut copy =
            Buffer::zeroed(room.max(self.len)).map_err(|error| error.within(self.path.display()))?;
        copy[..self.len].copy_from_slice(&shared[..self.len]);
        Ok(copy)
    }
}

/// Reads a shared library that is no part of a model.
#[cfg(any(feature = "libdlr", feature = "libtvm"))]
pub(crate) fn read_library(path: &Path) -> Result<Contents> {
    Contents::read_file(path, Part::Library)
}

pub(super) fn check_size(path: &Path, len: u64, limit: u64) -> Result<()> {
    let limit = limit.min(isize::MAX as u64);
    limits::check("the size in bytes", len, limit).map_err(|error| error.within(path.display()))
}

/// Opens a regular file and gives its size. Opening a pipe could block for ever.
pub(super) fn open_file(path: &Path) -> Result<(File, u64)> {
    let is_file = fs::metadata(path).map_err(Error::io)?.is_file();
    ensure!(is_file, InvalidModel, "expected a regular file, found something else");
    let file = File::open(path).map_err(Error::io)?;
    let len = file.metadata().map_err(Error::io)?.len();
    Ok((file, len))
}

/// Up to `most` bytes from the start of `source`.
pub(super) fn read_head(source: impl Read, most: usize) -> std::io::Result<Vec<u8>> {
    let mut head = Vec::new();
    source.take(most as u64).read_to_end(&mut head)?;
    Ok(head)
}
