//! Following symbolic links one step at a time, in a folder or an archive.

use std::ffi::OsStr;
use std::path::{Component, Path, PathBuf};

/// Ends a loop of links.
const MOST_STEPS: usize = 256;
/// A long link takes longer to follow, so it counts as more steps.
const BYTES_PER_STEP: usize = 64;

/// How many steps may still be taken.
pub(super) struct Steps(usize);

impl Steps {
    pub fn new() -> Self {
        Self(MOST_STEPS)
    }

    fn take(&mut self, count: usize) -> Option<()> {
        self.0 = self.0.checked_sub(count)?;
        Some(())
    }
}

pub(super) trait Tree {
    type Place;

    /// Where an absolute path starts, if it can lead anywhere.
    fn root(&self, from: Self::Place, root: Component) -> Option<Self::Place>;

    fn parent(&self, place: Self::Place) -> Option<Self::Place>;

    fn child(&self, folder: &Self::Place, name: &OsStr) -> Option<Child<Self::Place>>;
}

pub(super) enum Child<Place> {
    Plain(Place),
    Link(PathBuf),
}

/// The place that `path` names from `start`, with no link left on the way to it.
pub(super) fn resolve<T: Tree>(tree: &T, start: T::Place, path: &Path) -> Option<T::Place> {
    walk(tree, start, path, &mut Steps::new())
}

/// As [`resolve`], for a path that is one piece of a longer one.
pub(super) fn walk<T: Tree>(
    tree: &T,
    mut place: T::Place,
    path: &Path,
    steps: &mut Steps,
) -> Option<T::Place> {
    for component in path.components() {
        steps.take(1)?;
        place = match component {
            Component::CurDir => place,
            Component::ParentDir => tree.parent(place)?,
            Component::RootDir | Component::Prefix(_) => tree.root(place, component)?,
            Component::Normal(name) => match tree.child(&place, name)? {
                Child::Plain(child) => child,
                Child::Link(target) => {
                    steps.take(target.as_os_str().len() / BYTES_PER_STEP)?;
                    walk(tree, place, &target, steps)?
                }
            },
        };
    }
    Some(place)
}
