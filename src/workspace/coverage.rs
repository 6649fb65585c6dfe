//! What decides how a scan treats a path: ignore rules, and the paths that are known to matter.

use std::borrow::Cow;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use ignore::Match;
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use rayon::prelude::*;
use unicode_normalization::UnicodeNormalization;

use super::git::Git;
use super::status::{Stamp, Status};
use super::store::Store;
use super::tree::{Entry, Node, Tree};
use crate::problem::Result;
use crate::run::ObjectId;

/// How many folders deep a scan goes.
pub const DEEPEST: usize = 200;

/// How git compares names in a repository. It sets both by trying the disk when the repository is made.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct NameRules {
    ignores_case: bool,
    /// Names on the disk are composed before they are compared.
    composes: bool,
}

impl NameRules {
    fn read(git: &Git, top: &Path) -> Self {
        // It fails if neither is set.
        let listing =
            git.line(top, &["config", "--type=bool", "--get-regexp", r"^core\.(ignorecase|precomposeunicode)$"]);
        let listing = listing.unwrap_or_default();
        let is_on = |key| listing.lines().filter_map(|line| line.strip_prefix(key)).next_back() == Some(" true");
        Self { ignores_case: is_on("core.ignorecase"), composes: is_on("core.precomposeunicode") }
    }

    fn composed(self, text: &str) -> Cow<'_, str> {
        if self.composes && !text.is_ascii() { text.nfc().collect::<String>().into() } else { text.into() }
    }

    fn composed_path(self, path: &Path) -> Cow<'_, Path> {
        match path.to_str().map(|text| self.composed(text)) {
            Some(Cow::Owned(composed)) => PathBuf::from(composed).into(),
            _ => path.into(),
        }
    }

    fn are_same(self, one: &[u8], other: &[u8]) -> bool {
        let [one, other] = [one, other].map(String::from_utf8_lossy);
        let (one, other) = (self.composed(&one), self.composed(&other));
        if self.ignores_case { one.eq_ignore_ascii_case(&other) } else { one == other }
    }
}

/// Paths that no ignore rule hides: those that git tracks, and those of the base. Without the
/// second, a file that an agent newly ignores would look deleted, and accept would delete it.
#[derive(Default, PartialEq, Eq)]
pub struct Known {
    /// Saved whatever its size.
    pub always_saved: bool,
    /// In order of name.
    children: Box<[(Box<[u8]>, Known)]>,
}

impl Known {
    pub fn child(&self, name: &[u8]) -> Option<&Self> {
        self.children.binary_search_by(|(other, _)| (**other).cmp(name)).ok().map(|index| &self.children[index].1)
    }

    pub fn child_as_git_sees_it(&self, name: &[u8], names: NameRules) -> Option<&Self> {
        let mut others = self.children.iter().take_while(|_| names != NameRules::default());
        self.child(name).or_else(|| others.find(|(other, _)| names.are_same(name, other)).map(|(_, known)| known))
    }

    pub fn of_tree(store: &Store, id: ObjectId) -> Result<Self> {
        let child = |(name, entry): (Vec<u8>, Entry)| match entry.node {
            Node::Folder { id, .. } => Ok((name.into(), Self::of_tree(store, id)?)),
            node => Ok((name.into(), Self { always_saved: node.is_covered(), ..Self::default() })),
        };
        let entries = Tree::load(store, Some(id))?.0.into_par_iter().filter(|(_, entry)| !entry.ignored);
        Ok(Self { always_saved: false, children: entries.map(child).collect::<Result<Vec<_>>>()?.into() })
    }

    fn of_listing(listing: &[u8]) -> Self {
        Self::of_paths(listing.split(|&byte| byte == 0).filter(|path| !path.is_empty()), 0)
    }

    /// An empty path is the folder or file itself.
    fn of_paths<'a>(paths: impl Iterator<Item = &'a [u8]>, depth: usize) -> Self {
        let split = |path: &'a [u8]| match path.iter().position(|&byte| byte == b'/') {
            Some(slash) => (&path[..slash], &path[slash + 1..]),
            None => (path, &[][..]),
        };
        let mut paths: Vec<_> = paths.map(split).collect();
        paths.sort_by_key(|(name, _)| *name);
        let always_saved = paths.first().is_some_and(|(name, _)| name.is_empty());
        let groups = paths.chunk_by(|one, other| one.0 == other.0).filter(|group| !group[0].0.is_empty());
        let child = |group: &[(&'a [u8], &'a [u8])]| {
            let below: Vec<_> = group.iter().map(|(_, rest)| *rest).collect();
            (group[0].0.into(), Self::of_paths(below.into_iter(), depth + 1))
        };
        Self { always_saved, children: groups.filter(|_| depth <= DEEPEST).map(child).collect() }
    }
}

/// The files that one repository tracks, listed again when its index changes.
pub struct Index {
    /// The inode of `.git`, and the stamp too if that is a file which points elsewhere.
    pointer: (u64, Option<Stamp>),
    path: PathBuf,
    pub excludes: PathBuf,
    pub names: NameRules,
    stamp: Option<Stamp>,
    pub tracked: Known,
}

impl Index {
    /// `pointer` is the folder's `.git`. Leaves no index if git does not take the folder for a repository.
    /// Says whether anything has changed.
    pub fn refresh(
        index: &mut Option<Box<Self>>,
        pointer: Option<Status>,
        git: &Git,
        top: &Path,
        scan_began: SystemTime,
    ) -> bool {
        let pointer = pointer.map(|status| (status.identity.1, (!status.is_folder()).then_some(status.stamp)));
        let mut has_changed = false;
        if pointer != index.as_ref().map(|index| index.pointer) {
            let opened = pointer.and_then(|pointer| {
                let [path, excludes] = git.own_paths(top, ["index", "info/exclude"]).ok()?;
                Some(Box::new(Self {
                    pointer,
                    path,
                    excludes,
                    names: NameRules::read(git, top),
                    stamp: None,
                    tracked: Known::default(),
                }))
            });
            has_changed = opened.is_some() || index.is_some();
            *index = opened;
        }
        index.as_mut().is_some_and(|index| index.list(git, top, scan_began)) || has_changed
    }

    fn list(&mut self, git: &Git, top: &Path, scan_began: SystemTime) -> bool {
        let Ok(stamp) = rustix::fs::stat(&self.path).map(|found| Status::from(found).stamp) else { return false };
        if self.stamp == Some(stamp) {
            return false;
        }
        // If an agent has broken the index, the last listing and the base still say what matters.
        let Ok(listing) = git.run(top, &["ls-files", "-z"]) else { return false };
        self.stamp = stamp.settled(scan_began);
        std::mem::replace(&mut self.tracked, Known::of_listing(&listing)) != self.tracked
    }
}

/// One folder's ignore files, compiled again only when their text changes.
pub struct IgnoreFiles {
    text: Vec<u8>,
    matcher: Gitignore,
    names: NameRules,
}

impl IgnoreFiles {
    /// Later files win over earlier ones. Says whether their text has changed.
    pub fn refresh(compiled: &mut Option<Box<Self>>, folder: &Path, files: &[PathBuf], names: NameRules) -> bool {
        let texts = files.iter().filter(|path| path.is_file()).filter_map(|path| fs::read(path).ok());
        let without_mark = |text: Vec<u8>| text.strip_prefix(b"\xef\xbb\xbf").map(<[u8]>::to_vec).unwrap_or(text);
        let text = texts.map(without_mark).collect::<Vec<_>>().join(&b'\n');
        if text == compiled.as_ref().map_or(&[][..], |compiled| &compiled.text)
            && compiled.as_ref().is_none_or(|compiled| compiled.names == names)
        {
            return false;
        }
        let mut builder = GitignoreBuilder::new(names.composed_path(folder));
        let _ = builder.case_insensitive(names.ignores_case);
        for line in names.composed(&String::from_utf8_lossy(&text)).lines() {
            // Git skips a pattern that it cannot read, too.
            let _ = builder.add_line(None, line);
        }
        *compiled = builder.build().ok().map(|matcher| Box::new(Self { matcher, text, names }));
        true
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
        match self.files.map(|files| files.matcher.matched(files.names.composed_path(path), is_folder)) {
            Some(Match::Ignore(_)) => true,
            Some(Match::Whitelist(_)) => false,
            _ => self.outer.is_some_and(|outer| outer.ignores(path, is_folder)),
        }
    }
}
