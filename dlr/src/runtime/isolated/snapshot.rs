//! An artifact as one frozen file in memory, which every worker of it gets.
//!
//! The file has each part as it lies in the artifact's memory, gaps and all. Both sides then swap their
//! own pages for the file's, so the machine holds the weights once however many processes use them.
#![allow(unsafe_code)]

use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::{Arc, PoisonError};

use dlr_sys::os::{HUGE_PAGE, MemoryFile};

use super::wire::{Reader, Writer};
use crate::artifact::{Artifact, Contents, HeldFile, Role};
use crate::value::{Error, Result, ensure};

/// How much is held twice while the file is made.
const STEP: usize = 4 * HUGE_PAGE;
/// A multiple of any size of page.
const WHOLE_PAGES: usize = 64 << 10;

/// The artifact's file, which the first call makes.
pub(super) fn share(artifact: &Artifact) -> Result<Arc<File>> {
    let mut known = artifact.shared_copy().lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(file) = &*known {
        return Ok(Arc::clone(file));
    }
    let file =
        write(artifact).map_err(|cause| Error::io(cause).within("cannot share the model with a worker"))?;
    Ok(Arc::clone(known.insert(Arc::new(file))))
}

fn write(artifact: &Artifact) -> io::Result<File> {
    let file = MemoryFile::new(c"dlr-model")?;
    for (held, offset) in placed(artifact) {
        for start in (0..held.used().len()).step_by(STEP) {
            let range = start..held.used().len().min(start + STEP);
            file.write_at(&held.used()[range.clone()], offset + start as u64)?;
            // SAFETY: those bytes have just been written, and nothing else has the file until it is frozen.
            unsafe { swap_pages(&held, range, file.as_file(), offset) }?;
        }
    }
    file.freeze()?;
    Ok(file.into_file())
}

/// Says what is where in the file.
pub(super) fn describe(artifact: &Artifact, out: &mut Writer) {
    let placed = placed(artifact);
    out.path(artifact.path()).size(placed.len());
    for (held, offset) in placed {
        out.choice(&Role::ALL, held.role).path(held.path).word(offset).size(held.pieces.len());
        held.pieces.iter().for_each(|piece| _ = out.size(piece.start).size(piece.end));
    }
}

/// In a worker, the artifact that its parent has shared and described.
pub(super) fn open(from: &mut Reader, file: &File) -> Result<Artifact> {
    let path = from.path()?;
    let mut files = Vec::new();
    let mut layouts = Vec::new();
    for _ in 0..from.size()? {
        let role = from.choice(&Role::ALL)?;
        let path = from.path()?;
        let offset = from.word()?;
        let pieces = (0..from.size()?).map(|_| Ok(from.size()?..from.size()?)).collect::<Result<Vec<_>>>()?;
        let len = pieces.iter().map(|piece| piece.len() as u64).sum();
        let source = Pieces { file, offset, current: 0..0, rest: &pieces };
        files.push((role, Contents::read(path, len, len, source)?));
        layouts.push((offset, pieces));
    }
    let artifact = Artifact::from_held_files(path, files)?;
    let placed = placed(&artifact);
    let is_alike = placed
        .iter()
        .map(|(held, offset)| (offset, &held.pieces))
        .eq(layouts.iter().map(|it| (&it.0, &it.1)));
    ensure!(
        is_alike,
        Unsupported,
        "the worker lays the model out otherwise; build both programs with the same dlr"
    );
    for (held, offset) in placed {
        // SAFETY: the same pieces were read from the frozen file, and nothing is borrowed yet from the gaps.
        unsafe { swap_pages(&held, 0..held.used().len(), file, offset) }.map_err(Error::io)?;
    }
    Ok(artifact)
}

/// Each of the artifact's files, with its offset.
fn placed(artifact: &Artifact) -> Vec<(HeldFile<'_>, u64)> {
    let mut end = 0_u64;
    let place = |held: &HeldFile| {
        let offset = if is_large(held) { end.next_multiple_of(HUGE_PAGE as u64) } else { end };
        end = offset + held.used().len() as u64;
        offset
    };
    let files = artifact.held_files();
    let offsets: Vec<_> = files.iter().map(place).collect();
    files.into_iter().zip(offsets).collect()
}

/// Only these are sure to start at a page, and a copy of a smaller one is less than a process costs.
fn is_large(held: &HeldFile) -> bool {
    held.used().len() >= HUGE_PAGE
}

/// # Safety
/// `range` must start at a multiple of [`STEP`], and `file` must have the bytes of `held` there for good.
unsafe fn swap_pages(held: &HeldFile, range: Range<usize>, file: &File, offset: u64) -> io::Result<()> {
    let whole = range.start..range.end - range.end % WHOLE_PAGES;
    match held.memory.pages().filter(|_| is_large(held) && !whole.is_empty()) {
        // SAFETY: they are whole pages of the buffer, which nothing writes any more.
        Some(pages) => unsafe { pages.replace(whole, file, offset + range.start as u64) },
        None => Ok(()),
    }
}

/// Reads one of the original files. Every process shares the file's position, so that is left alone.
struct Pieces<'a> {
    file: &'a File,
    offset: u64,
    current: Range<usize>,
    rest: &'a [Range<usize>],
}

impl Read for Pieces<'_> {
    fn read(&mut self, target: &mut [u8]) -> io::Result<usize> {
        while self.current.is_empty() {
            let Some(next) = self.rest.split_off_first() else { return Ok(0) };
            self.current = next.clone();
        }
        let len = target.len().min(self.current.len());
        let read = self.file.read_at(&mut target[..len], self.offset + self.current.start as u64)?;
        self.current.start += read;
        Ok(read)
    }
}
