//! Checking a model against its manifest.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::assemble::Files;
use super::digest;
use crate::error::{bail, ensure};
use crate::format::manifest;
use crate::{Artifact, Result};

impl Artifact {
    /// Checks every file against the digests in Neo's `manifest`.
    ///
    /// The model's parts are checked as they were read, so what passes is what will run.
    ///
    /// # Errors
    /// [`Integrity`](crate::ErrorKind::Integrity), naming the file, if one differs or is missing, if
    /// the manifest leaves out a part of the model, or if there is no manifest.
    pub fn verify(&self) -> Result<()> {
        let files = &self.0.files;
        let Some(manifest) = &files.manifest else {
            bail!(Integrity, "{} has no readable manifest to be checked against", self.path().display());
        };
        let listed = manifest.parse(manifest::parse)?;
        let mut expected: BTreeMap<&Path, BTreeSet<&str>> = BTreeMap::new();
        for file in &listed {
            expected.entry(Path::new(&file.name)).or_default().insert(&file.digest);
        }

        let mut found = part_digests(files);
        for (name, digest) in &found {
            let path = files.folder.path.join(name);
            let mut digests = spellings(name).filter_map(|name| expected.get(name)).flatten().peekable();
            let Some(&&first) = digests.peek() else {
                bail!(Integrity, "the manifest does not list {}", path.display())
            };
            ensure!(digests.any(|listed| listed == digest), Integrity, "{}", differs(&path, first, digest));
        }
        for name in files.folder.all_names() {
            if !found.contains_key(&name) && spellings(&name).any(|name| expected.contains_key(name)) {
                let digest = files.folder.digest(&name)?;
                found.insert(name, digest);
            }
        }

        let mut by_name: BTreeMap<&Path, Vec<(&Path, &str)>> = BTreeMap::new();
        for (path, digest) in &found {
            spellings(path).for_each(|name| by_name.entry(name).or_default().push((path, digest)));
        }
        for (name, digests) in &expected {
            let candidates = by_name.get(name).map_or(&[][..], Vec::as_slice);
            let present: BTreeSet<_> = candidates.iter().map(|(_, digest)| *digest).collect();
            let Some(wanted) = digests.difference(&present).next() else { continue };
            match candidates.iter().find(|(_, digest)| !digests.contains(digest)) {
                Some((path, digest)) => {
                    bail!(Integrity, "{}", differs(&files.folder.path.join(path), wanted, digest))
                }
                None => bail!(
                    Integrity,
                    "{}: the manifest lists {name:?}, which is missing",
                    self.path().display()
                ),
            }
        }
        Ok(())
    }
}

/// Neo lists a file in a sub-folder by its base name alone.
fn spellings(path: &Path) -> impl Iterator<Item = &Path> {
    [path].into_iter().chain(path.file_name().map(Path::new).filter(move |base| *base != path))
}

fn differs(path: &Path, expected: &str, found: &str) -> String {
    format!("{} differs from the manifest: expected the digest {expected}, found {found}", path.display())
}

fn part_digests(files: &Files) -> BTreeMap<PathBuf, String> {
    let name = |path: &Path| path.strip_prefix(&files.folder.path).unwrap_or(path).to_owned();
    let whole = [&files.library].into_iter().chain(&files.graph).chain(&files.metadata);
    let whole = whole.chain(files.dependencies.iter().map(|(_, file)| file));
    let with_weights = files.executable.iter().chain(&files.params);
    whole
        .map(|file| (name(&file.path), digest::of_chunks([file.bytes()])))
        .chain(with_weights.map(|part| (name(&part.path), digest::of_chunks(part.chunks()))))
        .collect()
}
