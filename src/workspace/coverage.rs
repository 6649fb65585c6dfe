//! What decides how a scan treats a path: ignore rules, and the paths that are known to matter.

use std::collections::HashMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use ignore::Match;
use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::git::Git;
use super::store::Store;
use super::tree::{Node, Tree};
use crate::problem::Result;
use crate::run::ObjectId;

/// What the file system says about a file. While this is unchanged, so is the file.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Stamp {
    size: u64,
    inode: u64,
    modified: (i64, i64),
    changed: (i64, i64),
}

impl Stamp {
    /// Nothing for a file that changed too recently to trust: a second write within the same
    /// tick of the file system's clock would leave the stamp as it is.
    pub fn settled(metadata: &fs::Metadata, scan_began: SystemTime) -> Option<Self> {
        let changed = (metadata.ctime(), metadata.ctime_nsec());
        let tick = if changed.1 == 0 { Duration::from_secs(2) } else { Duration::from_millis(50) };
        let when = SystemTime::UNIX_EPOCH + Duration::new(changed.0.max(0) as u64, changed.1 as u32);
        (when + tick < scan_began).then_some(Self {
            size: metadata.size(),
            inode: metadata.ino(),
            modified: (metadata.mtime(), metadata.mtime_nsec()),
            changed,
        })
    }
}

/// Paths that no ignore rule hides: those that git tracks, and those of the base. Without the
/// second, a file that an agent newly ignores would look deleted, and accept would delete it.
#[derive(Default)]
pub struct Known {
    /// Saved whatever its size.
    pub always_saved: bool,
    pub children: HashMap<Vec<u8>, Known>,
}

impl Known {
    pub fn of_tree(store: &Store, id: ObjectId) -> Result<Self> {
        let mut known = Self::default();
        for (name, entry) in Tree::load(store, Some(id))?.0.into_iter().filter(|(_, entry)| !entry.ignored) {
            let child = match entry.node {
                Node::Folder { id, .. } => Self::of_tree(store, id)?,
                node => Self { always_saved: node.is_covered(), ..Self::default() },
            };
            known.children.insert(name, child);
        }
        Ok(known)
    }

    fn of_listing(listing: &[u8]) -> Self {
        let mut known = Self::default();
        for path in listing.split(|&byte| byte == 0).filter(|path| !path.is_empty()) {
            let names = path.split(|&byte| byte == b'/');
            names.fold(&mut known, |node, name| node.children.entry(name.to_vec()).or_default()).always_saved = true;
        }
        known
    }
}

/// The files that one repository tracks, listed again when its index changes.
pub struct Index {
    path: PathBuf,
    pub excludes: PathBuf,
    stamp: Option<Stamp>,
    pub tracked: Arc<Known>,
}

impl Index {
    /// Nothing if git does not take the folder for a repository.
    pub fn open(git: &Git, top: &Path) -> Option<Self> {
        let (path, excludes) = (git.own_path(top, "index").ok()?, git.own_path(top, "info/exclude").ok()?);
        Some(Self { path, excludes, stamp: None, tracked: Arc::default() })
    }

    pub fn refresh(&mut self, git: &Git, top: &Path, scan_began: SystemTime) {
        let Ok(metadata) = self.path.metadata() else { return };
        let stamp = Stamp::settled(&metadata, scan_began);
        // If an agent has broken the index, the last listing and the base still say what matters.
        if (stamp.is_none() || stamp != self.stamp)
            && let Ok(listing) = git.run(top, &["ls-files", "-z"])
        {
            (self.stamp, self.tracked) = (stamp, Arc::new(Known::of_listing(&listing)));
        }
    }
}

/// One folder's ignore files, compiled again only when their text changes.
pub struct IgnoreFiles {
    text: Vec<u8>,
    matcher: Gitignore,
}

impl IgnoreFiles {
    /// Later files win over earlier ones.
    pub fn refresh(previous: Option<Self>, folder: &Path, files: &[PathBuf]) -> Option<Self> {
        let texts = files.iter().filter(|path| path.is_file()).filter_map(|path| fs::read(path).ok());
        let without_mark = |text: Vec<u8>| text.strip_prefix(b"\xef\xbb\xbf").map(<[u8]>::to_vec).unwrap_or(text);
        let text = texts.map(without_mark).collect::<Vec<_>>().join(&b'\n');
        if text.is_empty() || previous.as_ref().is_some_and(|previous| previous.text == text) {
            return previous.filter(|_| !text.is_empty());
        }
        let mut builder = GitignoreBuilder::new(folder);
        for line in String::from_utf8_lossy(&text).lines() {
            // Git skips a pattern that it cannot read, too.
            let _ = builder.add_line(None, line);
        }
        Some(Self { matcher: builder.build().ok()?, text })
    }
}

/// The ignore files in force in a folder, innermost first.
#[derive(Clone, Copy)]
pub struct IgnoreRules<'a> {
    pub files: Option<&'a IgnoreFiles>,
    pub outer: Option<&'a IgnoreRules<'a>>,
}

impl IgnoreRules<'_> {
    pub fn ignores(&self, path: &Path, is_folder: bool) -> bool {
        match self.files.map(|files| files.matcher.matched(path, is_folder)) {
            Some(Match::Ignore(_)) => true,
            Some(Match::Whitelist(_)) => false,
            _ => self.outer.is_some_and(|outer| outer.ignores(path, is_folder)),
        }
    }
}
