//! What a contained program sees of the machine's files. All that the layout does not name is read-only.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::policy::Sight;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Mount {
    /// Shows this file or folder, which is usually the one at the same path.
    ReadOnly(PathBuf),
    Writable(PathBuf),
    /// Hides the user's folder behind this one, which is the run's own. What is written there stays with the run.
    Private(PathBuf),
    Hidden,
    /// A symbolic link with this target, in a private folder.
    Link(PathBuf),
    /// A symbolic link that cannot be replaced.
    Pinned,
}

/// The deepest mount above a path decides.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Layout(BTreeMap<PathBuf, Mount>);

impl Layout {
    /// A path that is not UTF-8 cannot be written in a plan, and stays as the mount above it has it.
    pub fn set(&mut self, path: impl Into<PathBuf>, mount: Mount) {
        let path = path.into();
        if path.to_str().is_some() {
            self.0.insert(path, mount);
        }
    }

    pub fn show(&mut self, path: &Path) {
        self.set(path, Mount::ReadOnly(path.to_owned()));
    }

    pub fn share(&mut self, path: &Path) {
        self.set(path, Mount::Writable(path.to_owned()));
    }

    /// Parents come first.
    pub fn mounts(&self) -> impl Iterator<Item = (&Path, &Mount)> {
        self.0.iter().map(|(path, mount)| (path.as_path(), mount))
    }

    pub fn above<'a>(&self, path: &'a Path) -> Option<(&'a Path, &Mount)> {
        path.ancestors().find_map(|ancestor| Some((ancestor, self.0.get(ancestor)?)))
    }

    /// Where the path really lies, if that is not at the same path outside.
    pub fn stand_in(&self, path: &Path) -> Option<PathBuf> {
        match self.above(path)? {
            (top, Mount::Writable(source) | Mount::Private(source)) if top != source => {
                Some(source.join(path.strip_prefix(top).ok()?).components().collect())
            }
            _ => None,
        }
    }

    /// Whether a contained program sees the user's own file there.
    pub fn shows(&self, path: &Path) -> bool {
        self.stand_in(path).is_none() && !matches!(self.above(path), Some((_, Mount::Hidden)))
    }

    /// Whether the user has a file there that a contained program does not find.
    pub fn hides(&self, path: &Path) -> bool {
        let leads_to_mount = || self.0.keys().any(|mount| mount.starts_with(path));
        let has_stand_in = || self.stand_in(path).is_some_and(|own| own.exists() || leads_to_mount());
        !self.shows(path) && path.exists() && !has_stand_in()
    }

    pub fn sight(&self, path: &Path) -> Sight {
        match self.above(path) {
            Some((_, Mount::Writable(_))) => Sight::Writable,
            // Only the harmless devices are there.
            None if path.starts_with("/dev") => Sight::Writable,
            _ if self.hides(path) => Sight::Hidden,
            _ => Sight::Readable,
        }
    }
}
