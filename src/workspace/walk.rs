//! One pass over a folder, which brings a scanner's memory of it up to date.

use std::ffi::OsStr;
use std::fs;
use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

use rayon::prelude::*;
use rustix::fs::{FileType, Mode, OFlags};

use super::coverage::{DEEPEST, IgnoreFiles, IgnoreRules, Index, Known, NameRules};
use super::effort::Effort;
use super::git::Git;
use super::memory::{Child, Folder, Seen};
use super::replace::is_temporary;
use super::repository::is_linked_worktree;
use super::stamps::Stamps;
use super::status::{Status, open_file};
use super::store::{Store, copy_hashing};
use super::threads::in_parallel;
use super::tree::{Entry, Node};
use super::watch::{Changed, Listener, Watch, is_local};
use crate::config::Limits;
use crate::problem::{FileContext, Problem, Result};
use crate::run::{FilePath, ObjectId};

/// With fewer files than these to read, or to ask about, waking another thread costs more than it saves.
const READS_TO_SHARE: usize = 16;
const LOOKS_TO_SHARE: usize = 1024;

pub struct ScanRules<'a> {
    pub store: &'a Store,
    pub git: &'a Git,
    pub limits: Limits,
    pub base: Option<ObjectId>,
    pub place: Place,
    pub effort: &'a Effort,
    /// The watcher is believed if a full scan is more recent than this.
    pub full_scan_after: Duration,
    /// Whether the check that remembered files still have their saved copies may be left to a later scan.
    pub may_put_off_audit: bool,
}

#[derive(Clone, PartialEq, Eq)]
pub enum Place {
    /// Ignored files are left out without a trace: they are not the agent's to see.
    Checkout {
        global_excludes: Option<PathBuf>,
        /// Foredeck's own state, which may lie inside the checkout.
        state: PathBuf,
    },
    Workspace,
}

impl Place {
    /// Where the stamps of its files are kept for the next supervisor.
    pub fn record(&self, top: &Path, store: &Store) -> PathBuf {
        match self {
            Self::Checkout { .. } => store.checkout_record(),
            Self::Workspace => run_folder(top).join("stamps"),
        }
    }
}

/// The folder that holds a workspace and Foredeck's other files of its run.
pub fn run_folder(top: &Path) -> &Path {
    top.ancestors().nth(2).unwrap_or(top)
}

/// How much is done again, in and below a folder. Each includes the ones before it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    /// Looks at the paths that events named, and at those that can change without one.
    Changed,
    /// Looks at every path, and reads the files whose stamp differs.
    Everything,
    /// Decides again what is ignored and what is too large.
    Reclassify,
    /// Takes no watch for granted, since a folder may have been replaced.
    Rewatch,
}

/// Where in the walk a path is, and what it inherits.
#[derive(Clone, Copy)]
struct Position<'a> {
    full: &'a Path,
    path: &'a FilePath,
    depth: usize,
    reach: Reach,
    changed: Option<&'a Changed>,
    rules: Option<&'a IgnoreRules<'a>>,
    names: NameRules,
    inside_ignored: bool,
    tracked: Option<&'a Known>,
    base: Option<&'a Known>,
}

impl<'a> Position<'a> {
    fn changed_below(&self, name: &[u8]) -> Option<&'a Changed> {
        self.changed.and_then(|changed| changed.below.get(name))
    }

    fn is_named(&self) -> bool {
        self.changed.is_some_and(|changed| changed.is_named)
    }
}

pub struct Walk<'a> {
    top: &'a Path,
    rules: &'a ScanRules<'a>,
    listener: &'a Listener,
    stamps: &'a Stamps,
    began: SystemTime,
    /// The top's device, if its events and its folders' stamps can be relied on.
    local_device: Option<u64>,
    has_met_new_link: AtomicBool,
}

/// A child that must be looked into. It has no status if it has just gone.
type Suspect<'a> = (&'a mut Child, Option<Status>);

/// A path may vanish while it is read, and one that cannot be read is listed as left out.
fn unreadable(error: io::Error, path: &Path) -> Result<Option<Node>> {
    match error.kind() {
        ErrorKind::NotFound | ErrorKind::NotADirectory => Ok(None),
        ErrorKind::PermissionDenied => Ok(Some(Node::Omitted)),
        _ => Err(error).at("read", path),
    }
}

impl<'a> Walk<'a> {
    pub fn new(top: &'a Path, rules: &'a ScanRules<'a>, listener: &'a Listener, stamps: &'a Stamps) -> Self {
        let local_device = rustix::fs::stat(top).ok().filter(|_| is_local(top)).map(|it| Status::from(it).identity.0);
        let (began, has_met_new_link) = (SystemTime::now(), AtomicBool::new(false));
        Self { top, rules, listener, stamps, began, local_device, has_met_new_link }
    }

    pub fn top(&self, reach: Reach, changed: &Changed, base: Option<&Known>, memory: &mut Folder) -> Result<ObjectId> {
        let mut position = Position {
            full: self.top,
            path: &FilePath::default(),
            depth: 0,
            reach,
            changed: Some(changed),
            rules: None,
            names: NameRules::default(),
            inside_ignored: false,
            tracked: None,
            base,
        };
        let opened = self.open(&mut position, memory).at("read", self.top)?;
        self.folder(position, opened, memory)
    }

    /// Whether a file turned out to have gained a second name.
    pub fn has_met_new_link(&self) -> bool {
        self.has_met_new_link.load(Relaxed)
    }

    /// Watches the folder before it reads the names, so that no change falls between the two.
    fn open(&self, position: &mut Position<'_>, memory: &mut Folder) -> io::Result<OwnedFd> {
        let links = if position.depth > 0 { OFlags::NOFOLLOW } else { OFlags::empty() };
        let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC | links;
        let opened = rustix::fs::open(position.full, flags, Mode::empty())?;
        // By name, which fails if the folder can be listed but not entered.
        let mut status = Status::within(&opened, b".")?;
        let is_local = Some(status.identity.0) == self.local_device;
        if position.is_named() || memory.watch.as_ref().is_some_and(|(_, watched)| *watched != status.identity) {
            position.reach = Reach::Rewatch;
        }
        if position.reach == Reach::Rewatch || memory.watch.is_none() {
            let is_wanted = is_local && self.rules.place == Place::Workspace;
            let watch = is_wanted.then(|| Watch::add(self.listener, position.full, position.path)).flatten();
            memory.watch = watch.map(|watch| (watch, status.identity));
            position.reach = position.reach.max(Reach::Everything);
            if memory.watch.is_some() {
                status = Status::within(&opened, b".")?;
            }
        }
        if memory.listed != Some(status.stamp) {
            memory.list(&opened)?;
            memory.listed = status.stamp.settled(self.began).filter(|_| is_local);
        }
        Ok(opened)
    }

    /// Reads the folder's ignore files and its repository's index again. Says whether they have changed.
    fn refresh_rules(&self, position: Position<'_>, opened: &OwnedFd, memory: &mut Folder) -> bool {
        let pointer = memory.child(b".git").and_then(|_| Status::within(opened, b".git").ok());
        let mut has_changed = Index::refresh(&mut memory.index, pointer, self.rules.git, position.full, self.began);
        let (names, mut files) = (memory.index.as_ref().map_or(position.names, |index| index.names), Vec::new());
        if let Some(index) = &memory.index {
            if let Place::Checkout { global_excludes: Some(path), .. } = &self.rules.place {
                files.push(path.clone());
            }
            files.push(index.excludes.clone());
        }
        files.extend(memory.child(b".gitignore").map(|_| position.full.join(".gitignore")));
        has_changed |= IgnoreFiles::refresh(&mut memory.ignore_files, position.full, &files, names);
        has_changed
    }

    /// The children that may differ from what is remembered. The folder is closed before any of them is opened.
    fn suspects<'m>(
        &self,
        position: Position<'_>,
        opened: OwnedFd,
        children: &'m mut [Child],
    ) -> Result<Vec<Suspect<'m>>> {
        let is_whole = position.reach != Reach::Changed;
        let look = |child: &'m mut Child| {
            let is_named = position.changed_below(&child.name).is_some();
            if !(is_whole || is_named || child.is_restless) {
                return None;
            }
            let status = match Status::within(&opened, &child.name) {
                Ok(status) => Some(status),
                Err(rustix::io::Errno::NOENT) => None,
                Err(error) => return Some(Err(io::Error::from(error)).at("read", position.full)),
            };
            let is_same = matches!((&child.seen, status), (Seen::Content(known), Some(now)) if *known == now.stamp);
            (!is_same || is_named || position.reach >= Reach::Reclassify).then_some(Ok((child, status)))
        };
        self.rules.effort.count_files(children.len())?;
        if is_whole && children.len() >= LOOKS_TO_SHARE {
            in_parallel(|| children.par_iter_mut().filter_map(look).collect())
        } else {
            children.iter_mut().filter_map(look).collect()
        }
    }

    fn folder(&self, mut position: Position<'_>, opened: OwnedFd, memory: &mut Folder) -> Result<ObjectId> {
        if position.depth > DEEPEST {
            let cause = format!("{} lies more than {DEEPEST} folders deep", position.full.display());
            return Err(Problem::new(cause, "Remove that folder, or have git ignore it."));
        }
        if self.refresh_rules(position, &opened, memory) {
            position.reach = position.reach.max(Reach::Reclassify);
        }
        // A nested repository answers only to its own rules.
        let index = memory.index.as_deref();
        let rules =
            IgnoreRules { files: memory.ignore_files.as_deref(), outer: position.rules.filter(|_| index.is_none()) };
        let position = Position {
            tracked: index.map(|index| &index.tracked).or(position.tracked),
            names: index.map_or(position.names, |index| index.names),
            inside_ignored: position.inside_ignored && index.is_none(),
            ..position
        };

        let suspects = self.suspects(position, opened, &mut memory.children)?;
        let folders = suspects.iter().filter(|(_, status)| status.is_some_and(|status| status.is_folder())).count();
        let is_much = suspects.len() >= READS_TO_SHARE || (folders > 1 && position.reach != Reach::Changed);
        let update = |(child, status): Suspect<'_>| self.child(position, &rules, child, status);
        let has_changed = if is_much {
            in_parallel(|| suspects.into_par_iter().map(update).try_reduce(|| false, |one, other| Ok(one || other)))?
        } else {
            suspects.into_iter().try_fold(false, |any, suspect| update(suspect).map(|this| any || this))?
        };
        memory.tree = memory.tree.filter(|_| !has_changed && position.reach != Reach::Rewatch);
        memory.is_restless = memory.watch.is_none() || memory.children.iter().any(|child| child.is_restless);
        memory.save(self.rules.store)
    }

    /// Says whether the child's entry has changed.
    fn child(
        &self,
        above: Position<'_>,
        rules: &IgnoreRules<'_>,
        child: &mut Child,
        status: Option<Status>,
    ) -> Result<bool> {
        let (before, name) = (child.entry, &*child.name);
        let is_git = name == b".git";
        let Some(status) = status.filter(|_| !is_git || above.depth > 0) else {
            (child.entry, child.seen, child.is_restless) = (None, Seen::Nothing, true);
            return Ok(before.is_some());
        };
        let (full, path) = (above.full.join(OsStr::from_bytes(name)), above.path.child(name));
        let inside_ignored = above.inside_ignored || is_git || rules.ignores(&full, status.is_folder());
        let known = |known| {
            Known::child_as_git_sees_it(known, name, if inside_ignored { above.names } else { NameRules::default() })
        };
        let position = Position {
            full: &full,
            path: &path,
            depth: above.depth + 1,
            reach: above.reach,
            changed: above.changed_below(name),
            rules: Some(rules),
            names: above.names,
            inside_ignored,
            tracked: above.tracked.and_then(known),
            base: above.base.and_then(known),
        };
        if status.is_linked && (position.is_named() || before.is_none()) {
            self.has_met_new_link.store(true, Relaxed);
        }
        // No watch reaches into a repository, or to the target of a link.
        let holds_rules = is_git || (name == b".gitignore" && status.kind == FileType::Symlink);
        child.entry = self.entry(position, status, before.map(|entry| entry.node), &mut child.seen)?;
        child.is_restless =
            holds_rules || status.is_linked || matches!(&child.seen, Seen::Folder(folder) if folder.is_restless);
        Ok(child.entry != before)
    }

    fn entry(
        &self,
        mut position: Position<'_>,
        status: Status,
        before: Option<Node>,
        seen: &mut Seen,
    ) -> Result<Option<Entry>> {
        let is_known = position.tracked.is_some() || position.base.is_some();
        let mut ignored = position.inside_ignored && !is_known;
        let remembered = std::mem::take(seen);
        if matches!(&self.rules.place, Place::Checkout { state, .. } if ignored || state == position.full) {
            return Ok(None);
        }
        // Other tools keep theirs inside the checkout. Each is a whole copy of the project.
        if self.rules.place != Place::Workspace && status.is_folder() && !is_known && is_linked_worktree(position.full)
        {
            return Ok(None);
        }
        // It belongs to a transaction, which may need it to put somebody's save back.
        if is_temporary(position.full) && !is_known {
            return Ok(None);
        }
        let too_large = status.stamp.size > self.rules.limits.ignored_bytes;
        let node = if position.full.ends_with(".git") || (ignored && (status.is_folder() || too_large)) {
            Some(Node::Omitted)
        } else if status.is_folder() {
            let mut folder = if let Seen::Folder(folder) = remembered { folder } else { Box::default() };
            match self.open(&mut position, &mut folder) {
                Ok(opened) => {
                    let id = self.folder(position, opened, &mut folder)?;
                    let has_entries = folder.entries().next().is_some();
                    ignored = has_entries && folder.entries().all(|(_, entry)| entry.ignored);
                    // It is another copy of the project, and no part of this one. Rollback still covers it.
                    ignored |= self.rules.place == Place::Workspace
                        && !is_known
                        && folder.index.is_some()
                        && is_linked_worktree(position.full);
                    // A cache that ignores itself from within must not arrive as an empty folder: its tool would
                    // take it for set up, and never write that rule again.
                    let is_kept = has_entries || folder.children.is_empty() || is_known || folder.index.is_some();
                    *seen = Seen::Folder(folder);
                    is_kept.then_some(Node::Folder { mode: status.mode, id })
                }
                Err(error) => unreadable(error, position.full)?,
            }
        } else {
            // An event outranks the stamp, which a write through a memory mapping may leave as it is.
            let is_same = matches!(remembered, Seen::Content(known) if known == status.stamp) && !position.is_named();
            let known = before.filter(|_| is_same).or_else(|| self.stamps.node(status.stamp));
            let node = self.content(position, status, known)?;
            let stamp = status.stamp.settled(self.began).filter(|_| node.and_then(Node::blob).is_some());
            *seen = stamp.map_or(Seen::Nothing, Seen::Content);
            node
        };
        Ok(node.map(|node| Entry { node, ignored }))
    }

    fn content(&self, position: Position<'_>, status: Status, known: Option<Node>) -> Result<Option<Node>> {
        let saved = status.kind == FileType::Symlink
            || status.stamp.size <= self.rules.limits.untracked_bytes
            || [position.tracked, position.base].into_iter().flatten().any(|known| known.always_saved);
        if known.is_some_and(|node| node.is_covered() == saved) {
            return Ok(known);
        }
        self.rules.effort.check()?;
        match status.kind {
            FileType::Symlink => match fs::read_link(position.full) {
                Ok(target) => Ok(Some(Node::Link { id: self.rules.store.put(target.as_os_str().as_bytes())? })),
                Err(error) => unreadable(error, position.full),
            },
            FileType::RegularFile => {
                let (id, size) = match open_file(position.full) {
                    Ok(file) if saved => self.rules.store.put_file(file, status.stamp.size, position.full)?,
                    Ok(file) => copy_hashing(file, &mut io::sink()).at("read", position.full)?,
                    Err(error) => return unreadable(error, position.full),
                };
                Ok(Some(Node::File { mode: status.mode, id, size, saved }))
            }
            _ => Ok(Some(Node::Omitted)),
        }
    }
}
