//! Keeping what set-up, checks and teardown write out of a run's changes.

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

/// A new folder is ignored whole if it has one of these names, or would take more rules than this. In any other, the
/// files are ignored one by one, so that what the agent adds to it is still its work.
const INSTALLATIONS: [&str; 4] = ["node_modules", ".venv", "venv", "target"];
const MOST_RULES: usize = 1000;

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

/// The paths that cover those of these sorted files that are not `known`. All lie in or at `path`.
fn cover(path: &Path, known: Option<&Known>, files: &[PathBuf]) -> Vec<PathBuf> {
    let whole = || known.is_none().then(|| path.to_owned()).into_iter().collect();
    if files[0] == path || (known.is_none() && INSTALLATIONS.iter().any(|name| path.ends_with(name))) {
        return whole();
    }
    let depth = path.iter().count();
    let within = |files: &[PathBuf]| {
        let name = files[0].iter().nth(depth).unwrap_or_default();
        cover(&path.join(name), known.and_then(|known| known.child(name.as_encoded_bytes())), files)
    };
    let groups = files.chunk_by(|one, other| one.iter().nth(depth) == other.iter().nth(depth));
    let paths: Vec<_> = groups.flat_map(within).collect();
    if known.is_none() && paths.len() > MOST_RULES { whole() } else { paths }
}

impl Workspace {
    /// Has this workspace ignore the files that have appeared since `clean`, so that they stay but never reach
    /// accept. They are found through git, since a scan would save all of an installation.
    pub fn ignore_new(&self, clean: Head) -> Result<Vec<PathBuf>> {
        let (known, left_out) = (Known::of_tree(&self.store, clean.files)?, self.load(clean.checkpoint)?.left_out);
        let repositories: Vec<_> = nested_repositories(&left_out).chain([Path::new("")]).collect();
        let mut files = Vec::new();
        for repository in &repositories {
            let listing = ["ls-files", "-z", "--others", "--exclude-standard"];
            let listing = self.git.run(&below(&self.top, repository), &listing);
            // The set-up may have removed a nested repository.
            let listing = if repository.as_os_str().is_empty() { listing? } else { listing.unwrap_or_default() };
            files.extend(paths(&listing).map(|path| repository.join(path)).filter(|it| !repositories.contains(&&**it)));
        }
        files.sort();
        let new = if files.is_empty() { files } else { cover(Path::new(""), Some(&known), &files) };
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
