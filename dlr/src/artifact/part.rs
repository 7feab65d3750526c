//! One file of a model, held in memory so that nothing done to the original can reach it.

use std::fs::{self, File};
use std::io::Read;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::error::ensure;
use crate::format::RawType;
use crate::format::params::StoredTensor;
use crate::host::{ALIGNMENT, Buffer};
use crate::{Error, Result, limits};

/// Room to align a few thousand tensors without copying the file.
const SLACK: usize = 256 << 10;

/// A file as it was read.
#[derive(Debug)]
pub(crate) struct Contents {
    /// What to call it in messages.
    pub path: PathBuf,
    buffer: Buffer,
    len: usize,
}

impl Contents {
    pub fn read(path: PathBuf, len: u64, limit: u64, mut source: impl Read) -> Result<Self> {
        let mut read = || {
            limits::check("the size in bytes", len, limit.min(isize::MAX as u64))?;
            let len = len as usize;
            let mut buffer = Buffer::zeroed(len + len.min(SLACK))?;
            source.read_exact(&mut buffer[..len]).map_err(Error::io)?;
            Ok((buffer, len))
        };
        let (buffer, len) = read().map_err(|error: Error| error.within(path.display()))?;
        Ok(Self { path, buffer, len })
    }

    pub fn read_file(path: &Path, limit: u64) -> Result<Self> {
        let (file, len) = open_file(path)?;
        Self::read(path.into(), len, limit, file)
    }

    pub fn bytes(&self) -> &[u8] {
        &self.buffer[..self.len]
    }

    pub fn parse<T>(&self, parse: impl FnOnce(&[u8]) -> Result<T>) -> Result<T> {
        parse(self.bytes()).map_err(|error| error.within(self.path.display()))
    }

    /// Copies out the weights of a file that must itself stay in one piece.
    pub fn copy_weights(&self, tensors: &[&StoredTensor]) -> Result<Vec<Weight>> {
        let sizes = tensors.iter().map(|tensor| tensor.data.len().next_multiple_of(ALIGNMENT));
        let mut buffer = Buffer::zeroed(sizes.sum())?;
        let (mut starts, mut next) = (Vec::new(), 0);
        for tensor in tensors {
            buffer[next..][..tensor.data.len()].copy_from_slice(&self.buffer[tensor.data.clone()]);
            starts.push(next);
            next += tensor.data.len().next_multiple_of(ALIGNMENT);
        }
        Ok(weights(&Arc::new(buffer), tensors, &starts))
    }

    /// Opens a gap before each of `tensors`, which are in file order, so that kernels can use them
    /// where they lie.
    pub fn align_weights(self, tensors: &[&StoredTensor]) -> Result<(Part, Vec<Weight>)> {
        let Self { path, mut buffer, len } = self;
        let ends = tensors.iter().map(|tensor| tensor.data.start).chain([len]);
        let (mut pieces, mut source, mut target) = (Vec::new(), 0, 0_usize);
        for end in ends {
            let start = target.next_multiple_of(ALIGNMENT);
            target = start + (end - source);
            pieces.push(start..target);
            source = end;
        }
        if target > buffer.len() {
            let mut larger = Buffer::zeroed(target)?;
            larger[..len].copy_from_slice(&buffer[..len]);
            buffer = larger;
        }
        for piece in pieces.iter().rev() {
            source -= piece.len();
            buffer.copy_within(source..source + piece.len(), piece.start);
        }
        let buffer = Arc::new(buffer);
        let starts: Vec<_> = pieces[1..].iter().map(|piece| piece.start).collect();
        let weights = weights(&buffer, tensors, &starts);
        Ok((Part { path, buffer, pieces }, weights))
    }
}

/// Opens a regular file and gives its size. Opening a pipe could block for ever.
pub(super) fn open_file(path: &Path) -> Result<(File, u64)> {
    let failed = |cause| Error::io(cause).within(path.display());
    let is_file = fs::metadata(path).map_err(failed)?.is_file();
    ensure!(is_file, InvalidModel, "{}: expected a regular file, found something else", path.display());
    let file = File::open(path).map_err(failed)?;
    let len = file.metadata().map_err(failed)?.len();
    Ok((file, len))
}

fn weights(memory: &Arc<Buffer>, tensors: &[&StoredTensor], starts: &[usize]) -> Vec<Weight> {
    let weight = |(tensor, &start): (&&StoredTensor, &usize)| Weight {
        dtype: tensor.dtype,
        shape: tensor.shape.clone(),
        memory: Arc::clone(memory),
        data: start..start + tensor.data.len(),
    };
    tensors.iter().zip(starts).map(weight).collect()
}

/// A file whose weights may have been moved apart. It still yields the bytes that were read.
#[derive(Debug)]
pub(crate) struct Part {
    pub path: PathBuf,
    buffer: Arc<Buffer>,
    pieces: Vec<Range<usize>>,
}

impl Part {
    /// The file's bytes, in order.
    pub fn chunks(&self) -> impl Iterator<Item = &[u8]> {
        self.pieces.iter().map(|piece| &self.buffer[piece.clone()])
    }
}

/// A constant tensor, aligned for kernels.
#[derive(Clone, Debug)]
pub(crate) struct Weight {
    pub dtype: RawType,
    pub shape: Vec<i64>,
    memory: Arc<Buffer>,
    data: Range<usize>,
}

impl Weight {
    pub fn bytes(&self) -> &[u8] {
        &self.memory[self.data.clone()]
    }
}
