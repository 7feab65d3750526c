//! Reading a `.tar` or `.tar.gz` into memory. Nothing is written to disk.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, BufReader, Read};
use std::path::{Component, Path, PathBuf};

use flate2::bufread::MultiGzDecoder;

use super::digest;
use super::discover::{self, GZIP_MAGIC};
use super::folder::{Folder, Stored, is_hidden};
use super::part::Contents;
use crate::error::{bail, ensure, list};
use crate::{Error, ErrorKind, Result, limits};

/// What may come between two entries, or after the last: headers, long names and padding.
const OVERHEAD_BYTES: u64 = 1 << 20;

/// Links to links, as in `libfoo.so`, `libfoo.so.1`, `libfoo.so.1.2`.
const LONGEST_CHAIN: usize = 8;

pub(super) fn read(path: &Path, source: impl Read) -> Result<Folder> {
    let files = unpack(source).map_err(|error| error.within(path.display()))?;
    let top = top_folder(&files).map_err(|error| error.within(path.display()))?;
    let inside =
        files.into_iter().filter_map(|(name, file)| Some((name.strip_prefix(&top).ok()?.into(), file)));
    Ok(Folder::unpacked(path.join(&top), inside.collect()))
}

fn unpack(source: impl Read) -> Result<BTreeMap<PathBuf, Stored>> {
    let (head, source) = peek(source).map_err(Error::io)?;
    let source = BufReader::with_capacity(64 << 10, source);
    let source: Box<dyn Read> =
        if head.starts_with(GZIP_MAGIC) { Box::new(MultiGzDecoder::new(source)) } else { Box::new(source) };
    let allowance = Cell::new(OVERHEAD_BYTES);
    let mut archive = tar::Archive::new(Metered { source, allowance: &allowance });
    let (mut files, mut links, mut unpacked) = (BTreeMap::new(), BTreeMap::new(), 0_u64);
    for (count, entry) in archive.entries().map_err(damaged)?.enumerate() {
        let mut entry = entry.map_err(damaged)?;
        let len = entry.size();
        unpacked =
            unpacked.saturating_add(len).saturating_add(OVERHEAD_BYTES.saturating_sub(allowance.get()));
        limits::check("the number of entries", count as u64 + 1, limits::FILES)?;
        limits::check("the unpacked size in bytes", unpacked, limits::UNPACKED_BYTES)?;
        allowance.set(len);
        let kind = entry.header().entry_type();
        if kind.is_file() || kind.is_contiguous() || kind.is_gnu_sparse() {
            let name = relative_name(&entry.path().map_err(damaged)?)?;
            let stored = store(&name, len, &mut entry)?;
            files.insert(name, stored);
        } else if let Some(target) = entry.link_name().map_err(damaged)? {
            let name = relative_name(&entry.path().map_err(damaged)?)?;
            let origin = name.parent().filter(|_| kind.is_symlink()).unwrap_or(Path::new(""));
            links.extend(follow(origin, &target).map(|target| (name.clone(), target)));
        }
        io::copy(&mut entry, &mut io::sink()).map_err(damaged)?;
        allowance.set(OVERHEAD_BYTES);
    }
    // gzip's checksum is at the very end.
    io::copy(&mut archive.into_inner(), &mut io::sink()).map_err(damaged)?;
    for (name, first) in &links {
        let mut chain = std::iter::successors(Some(first), |target| links.get(*target)).take(LONGEST_CHAIN);
        let copy = match chain.find_map(|target| files.get(target)) {
            Some(Stored::InMemory(file)) => {
                let len = file.bytes().len() as u64;
                unpacked = unpacked.saturating_add(len);
                limits::check("the unpacked size in bytes", unpacked, limits::UNPACKED_BYTES)?;
                Stored::InMemory(Contents::read(name.clone(), len, len, file.bytes())?)
            }
            Some(Stored::Digest { digest, len }) => Stored::Digest { digest: digest.clone(), len: *len },
            _ => continue,
        };
        files.insert(name.clone(), copy);
    }
    Ok(files)
}

/// The entry that a link in `origin` names. A link can only ever lead to another entry.
fn follow(origin: &Path, target: &Path) -> Option<PathBuf> {
    target.components().try_fold(origin.to_owned(), |mut path, step| match step {
        Component::Normal(name) => {
            path.push(name);
            Some(path)
        }
        Component::CurDir => Some(path),
        Component::ParentDir => path.pop().then_some(path),
        Component::RootDir | Component::Prefix(_) => None,
    })
}

fn store(name: &Path, len: u64, entry: impl Read) -> Result<Stored> {
    let (head, entry) = peek(entry).map_err(damaged)?;
    match discover::size_limit_if_useful(name, &head).filter(|&limit| len <= limit) {
        Some(limit) => {
            Contents::read(name.into(), len, limit, entry).map(Stored::InMemory).map_err(|error| {
                if error.kind() == ErrorKind::Io { damaged(io::Error::other(error)) } else { error }
            })
        }
        None => Ok(Stored::Digest { digest: digest::of_stream(entry).map_err(damaged)?, len }),
    }
}

/// The first eight bytes, and a reader of everything including those.
fn peek(mut source: impl Read) -> io::Result<(Vec<u8>, impl Read)> {
    let mut head = Vec::new();
    source.by_ref().take(8).read_to_end(&mut head)?;
    Ok((head.clone(), io::Cursor::new(head).chain(source)))
}

fn relative_name(path: &Path) -> Result<PathBuf> {
    limits::check("the length of an entry's name", path.as_os_str().len() as u64, 4096)?;
    let leaves = path.components().any(|step| step == Component::ParentDir);
    ensure!(!leaves, InvalidModel, "the entry {path:?} leads out of the archive");
    Ok(path.components().filter(|step| matches!(step, Component::Normal(_))).collect())
}

/// The outermost folder with a library in it or, failing that, with any file.
fn top_folder(files: &BTreeMap<PathBuf, Stored>) -> Result<PathBuf> {
    let visible = || files.keys().filter(|name| !is_hidden(name));
    let mut folders: BTreeSet<_> =
        visible().filter(|name| discover::may_be_library(name)).filter_map(|name| name.parent()).collect();
    let depth = |folder: &&Path| folder.components().count();
    if folders.is_empty() {
        folders.extend(visible().filter_map(|name| name.parent()).min_by_key(depth));
    }
    let outermost = folders.iter().map(depth).min();
    folders.retain(|folder| Some(depth(folder)) == outermost);
    match folders.first() {
        Some(folder) if folders.len() == 1 => Ok(folder.into()),
        Some(_) => bail!(InvalidModel, "expected one model, found libraries in {}", list(folders)),
        None => bail!(InvalidModel, "expected a model, found an archive with no files"),
    }
}

fn damaged(cause: io::Error) -> Error {
    Error::caused_by(ErrorKind::InvalidModel, cause).within("the archive is truncated or damaged")
}

/// Stops the tar reader from taking in a long name or an extended header of any size.
struct Metered<'a, R> {
    source: R,
    allowance: &'a Cell<u64>,
}

impl<R: Read> Read for Metered<'_, R> {
    fn read(&mut self, target: &mut [u8]) -> io::Result<usize> {
        let count = self.source.read(target)?;
        let left = self.allowance.get().checked_sub(count as u64);
        self.allowance
            .set(left.ok_or_else(|| io::Error::other("it has over 1 MiB of headers or padding in a row"))?);
        Ok(count)
    }
}
