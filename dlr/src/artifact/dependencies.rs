//! The shared libraries that a model brings in its own folder.

use std::collections::{BTreeSet, HashSet};
use std::path::{Component, Path, PathBuf};

use super::folder::Folder;
use super::part::Contents;
use crate::format::library::Library;
use crate::{Result, limits};

/// Bounds the look-ups, and with them the depth of the search.
const MOST_LOOKUPS: u64 = 256;

/// Reads the libraries that `library` needs and `folder` has, each after those that it needs.
pub(super) fn gather(library: &Library, folder: &Folder) -> Result<Vec<(PathBuf, Contents)>> {
    let mut search = Search { folder, tried: HashSet::new(), found: Vec::new() };
    search.visit(library, Path::new(""))?;
    Ok(search.found)
}

struct Search<'a> {
    folder: &'a Folder,
    tried: HashSet<PathBuf>,
    found: Vec<(PathBuf, Contents)>,
}

impl Search<'_> {
    fn visit(&mut self, library: &Library, origin: &Path) -> Result<()> {
        let from_origin = library.run_paths.iter().filter_map(|path| {
            let rest = path.strip_prefix("$ORIGIN").or_else(|| path.strip_prefix("${ORIGIN}"))?;
            Some(origin.join(rest.trim_start_matches('/')))
        });
        let places: BTreeSet<_> = from_origin.take(16).chain([origin.into()]).collect();
        for needed in library.needed.iter().filter(|name| !is_system(name)) {
            for place in &places {
                let wanted: PathBuf =
                    place.join(needed).components().filter(|step| *step != Component::CurDir).collect();
                if self.tried.insert(wanted.clone()) {
                    limits::check(
                        "the number of places to look for libraries",
                        self.tried.len() as u64,
                        MOST_LOOKUPS,
                    )?;
                    self.load(&wanted)?;
                }
            }
        }
        Ok(())
    }

    fn load(&mut self, wanted: &Path) -> Result<()> {
        let Some(name) = self.folder.find(wanted) else { return Ok(()) };
        let file = self.folder.read(&name, limits::BINARY_BYTES)?;
        self.visit(&file.parse(Library::parse)?, name.parent().unwrap_or(Path::new("")))?;
        self.found.push((name, file));
        Ok(())
    }
}

/// A second copy of the C library would wreck the process, even if the folder has one.
fn is_system(name: &str) -> bool {
    let parts = [
        "libc.so",
        "libm.so",
        "libdl.so",
        "librt.so",
        "libpthread.so",
        "libgcc_s.so",
        "libstdc++.so",
        "ld-linux",
    ];
    parts.iter().any(|part| name.starts_with(part))
}
