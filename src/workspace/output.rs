//! Keeping what set-up, checks and teardown write out of a run's changes.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::Workspace;
use super::changes::changed_files;
use super::coverage::Known;
use super::create::{below, nested_repositories};
use super::ignored::paths;
use super::restore::Restoration;
use super::tree::{Node, Scope};
use super::write::{self, Blobs, Flush};
use crate::problem::Result;
use crate::run::{Head, ObjectId};

/// A new folder is ignored whole if it has one of these names or more files than this. In any other, the files are
/// ignored one by one, so that what the agent adds to it is still its work.
const INSTALLATIONS: [&str; 2] = ["node_modules", ".venv"];
const MOST_IGNORED_SINGLY: usize = 1000;

/// Who has had the workspace since its files were clean.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Writer {
    SetUp,
    Checks,
    /// The tests, on the files of [`Workspace::show_base`].
    Recount,
    Teardown,
    /// A script that a crash cut short, and perhaps the user afterwards.
    Unknown,
}

/// The outermost part of the path that is not known.
fn new_part(known: &Known, path: &Path) -> Option<PathBuf> {
    let (mut known, mut part) = (known, PathBuf::new());
    for name in path {
        part.push(name);
        let Some(child) = known.child(name.as_encoded_bytes()) else { return Some(part) };
        known = child;
    }
    None
}

impl Workspace {
    /// Has this workspace ignore the files that have appeared since `clean`, so that they stay but never reach
    /// accept. They are found through git, since a scan would save all of an installation.
    pub fn ignore_new(&self, clean: Head) -> Result<Vec<PathBuf>> {
        let (known, left_out) = (Known::of_tree(&self.store, clean.files)?, self.load(clean.checkpoint)?.left_out);
        let mut groups: BTreeMap<PathBuf, Vec<PathBuf>> = BTreeMap::new();
        let repositories: Vec<_> = nested_repositories(&left_out).chain([Path::new("")]).collect();
        for repository in &repositories {
            let listing = ["ls-files", "-z", "--others", "--exclude-standard"];
            // The set-up may have removed a nested repository.
            let listing = self.git.run(&below(&self.top, repository), &listing).unwrap_or_default();
            for path in
                paths(&listing).map(|path| repository.join(path)).filter(|path| !repositories.contains(&&**path))
            {
                let Some(part) = new_part(&known, &path) else { continue };
                groups.entry(part).or_default().push(path);
            }
        }
        let mut new = Vec::new();
        for (part, files) in groups {
            let is_whole = files.len() > MOST_IGNORED_SINGLY || INSTALLATIONS.iter().any(|name| part.ends_with(name));
            new.extend(if is_whole { vec![part] } else { files });
        }
        self.exclude(&new).map(|()| new)
    }

    /// Takes the run's changes out of the files for the moment. [`Self::set_aside`] brings them back.
    pub fn show_base(&mut self, now: Head) -> Result<()> {
        Restoration::plan(&self.store, now.files, now.base, Scope::Offered)?.carry_out(&self.store, &self.top)
    }

    /// Takes back what was written since `clean`, apart from ignored files such as caches.
    pub fn set_aside(&mut self, now: Head, clean: Head, writer: Writer) -> Result<Head> {
        let (base, mut files) = (self.load(clean.checkpoint)?.base, now.files);
        // These come first, since they decide which of the other files are left alone.
        let rules = Restoration::plan(&self.store, files, clean.files, Scope::Offered)?.of_ignore_files();
        if !rules.differences.is_empty() {
            rules.carry_out(&self.store, &self.top)?;
            files = self.observe(base.clone(), Duration::ZERO)?.tree;
        }
        let mut restoration = Restoration::plan(&self.store, files, clean.files, Scope::Offered)?;
        if writer == Writer::SetUp {
            // Its empty folders stay. Ignoring them would hide what the agent puts there.
            restoration.differences.retain(|it| !(it.before.is_some_and(Node::is_folder) && it.after.is_none()));
        }
        restoration.carry_out(&self.store, &self.top)?;
        if writer != Writer::Unknown && !restoration.skipped.is_empty() {
            self.set_aside_large_files(files, clean.files)?;
        }
        self.checkpoint_on(base)
    }

    /// No checkpoint has them. A new one is ignored, and a changed one is put back if the checkout has it as it was.
    fn set_aside_large_files(&self, now: ObjectId, clean: ObjectId) -> Result<()> {
        let mut large = changed_files(&self.store, now, clean)?;
        large.retain(|file| [file.before, file.after].into_iter().flatten().any(|node| !node.is_covered()));
        let (new, changed): (Vec<_>, Vec<_>) = large.into_iter().partition(|file| file.after.is_none());
        for file in changed {
            let blobs = Blobs { store: &self.store, unsaved_in: &self.checkout };
            // One that cannot be had stays a change, which the caller reports.
            let _ = write::apply(&self.top, &[file], blobs, Flush::Never);
        }
        self.exclude(&new.iter().map(|file| file.path.as_path().to_owned()).collect::<Vec<_>>())
    }
}
