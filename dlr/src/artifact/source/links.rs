//! Following symbolic links one step at a time, in a folder or an archive.

use std::ffi::OsStr;
use std::path::{Component, Path, PathBuf};

/// Ends a loop of links.
const MOST_STEPS: usize = 256;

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
    walk(tree, start, path, &mut (0..MOST_STEPS))
}

fn walk<T: Tree>(
    tree: &T,
    mut place: T::Place,
    path: &Path,
    steps: &mut std::ops::Range<usize>,
) -> Option<T::Place> {
    for component in path.components() {
        steps.next()?;
        place = match component {
            Component::CurDir => place,
            Component::ParentDir => tree.parent(place)?,
            Component::RootDir | Component::Prefix(_) => tree.root(place, component)?,
            Component::Normal(name) => match tree.child(&place, name)? {
                Child::Plain(child) => child,
                Child::Link(target) => walk(tree, place, &target, steps)?,
            },
        };
    }
    Some(place)
}
