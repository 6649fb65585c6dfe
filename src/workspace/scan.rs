//! Walks a folder in parallel and saves it as a tree of raw bytes, modes and links.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Mutex, PoisonError};
use std::time::SystemTime;

use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuildError, ThreadPoolBuilder};
use rustix::fs::{Mode, OFlags};

use super::coverage::{IgnoreFiles, IgnoreRules, Index, Known, Stamp};
use super::effort::Effort;
use super::git::Git;
use super::store::{Store, copy_hashing};
use super::tree::{Entry, Node, Tree};
use crate::config::Limits;
use crate::problem::{FileContext, Problem, Result};
use crate::run::{FilePath, ObjectId};

const DEEPEST: usize = 200;

/// The walk recurses, and a thread that waits takes on other folders, so stacks must be deep.
static THREADS: LazyLock<Result<ThreadPool, ThreadPoolBuildError>> =
    LazyLock::new(|| ThreadPoolBuilder::new().stack_size(64 << 20).build());

/// Remembers what it hashed, so that the next scan reads only files that changed.
#[derive(Default)]
pub struct Scanner {
    memory: FolderMemory,
    store_generation: u64,
}

pub struct ScanRules<'a> {
    pub store: &'a Store,
    pub git: &'a Git,
    pub limits: Limits,
    pub base: Option<&'a Known>,
    pub place: Place,
    pub effort: &'a Effort,
}

pub enum Place {
    /// Ignored files are left out without a trace: they are not the agent's to see.
    Checkout {
        global_excludes: Option<PathBuf>,
        /// Foredeck's own state, which may lie inside the checkout.
        state: PathBuf,
    },
    Workspace,
}

#[derive(Default)]
pub struct Findings {
    /// Paths that exist but were not saved.
    pub left_out: Vec<FilePath>,
    /// Folders below the top that hold a repository of their own.
    pub repositories: Vec<FilePath>,
}

#[derive(Default)]
struct FolderMemory {
    children: HashMap<Vec<u8>, Memory>,
    ignore_files: Option<IgnoreFiles>,
    index: Option<Index>,
}

enum Memory {
    File(Stamp, Node),
    Folder(Box<FolderMemory>),
}

/// Where in the walk a path is, and what it inherits.
#[derive(Clone, Copy)]
struct Position<'a> {
    full: &'a Path,
    path: &'a FilePath,
    depth: usize,
    rules: Option<&'a IgnoreRules<'a>>,
    inside_ignored: bool,
    tracked: Option<&'a Known>,
    base: Option<&'a Known>,
}

struct Walk<'a> {
    rules: &'a ScanRules<'a>,
    began: SystemTime,
    findings: Mutex<Findings>,
}

impl Scanner {
    pub fn scan(&mut self, top: &Path, rules: &ScanRules<'_>) -> Result<(ObjectId, Findings)> {
        if self.store_generation != rules.store.generation() {
            *self = Self { memory: FolderMemory::default(), store_generation: rules.store.generation() };
        }
        let walk = Walk { rules, began: SystemTime::now(), findings: Mutex::default() };
        let path = FilePath::default();
        let position = Position {
            full: top,
            path: &path,
            depth: 0,
            rules: None,
            inside_ignored: false,
            tracked: None,
            base: rules.base,
        };
        let threads = THREADS.as_ref().map_err(Problem::internal)?;
        let tree = threads.install(|| walk.folder(position, list(top).at("read", top)?, &mut self.memory))?;
        let mut findings = walk.findings.into_inner().unwrap_or_else(PoisonError::into_inner);
        findings.left_out.sort();
        findings.repositories.sort();
        Ok((tree.save(rules.store)?, findings))
    }
}

type Listing = Vec<(Vec<u8>, Metadata)>;

fn list(folder: &Path) -> io::Result<Listing> {
    let mut listing = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        match entry.metadata() {
            Ok(metadata) => listing.push((entry.file_name().into_vec(), metadata)),
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => return Err(error),
        }
    }
    Ok(listing)
}

/// Opens a file without following a link or waiting on a pipe that has just taken its place.
pub fn open_file(path: &Path) -> io::Result<File> {
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    Ok(rustix::fs::open(path, flags, Mode::empty())?.into())
}

pub fn mode_of(metadata: &Metadata) -> u32 {
    metadata.mode() & 0o7777
}

/// A path may vanish while it is read, and one that cannot be read is listed as left out.
fn unreadable(error: io::Error, path: &Path) -> Result<Option<Node>> {
    match error.kind() {
        ErrorKind::NotFound | ErrorKind::NotADirectory => Ok(None),
        ErrorKind::PermissionDenied => Ok(Some(Node::Omitted)),
        _ => Err(error).at("read", path),
    }
}

impl Walk<'_> {
    fn note(&self, add: impl FnOnce(&mut Findings)) {
        add(&mut self.findings.lock().unwrap_or_else(PoisonError::into_inner));
    }

    fn folder(&self, position: Position<'_>, listing: Listing, memory: &mut FolderMemory) -> Result<Tree> {
        if position.depth > DEEPEST {
            let cause = format!("{} lies more than {DEEPEST} folders deep", position.full.display());
            return Err(Problem::new(cause, "Remove that folder, or have git ignore it."));
        }
        let holds = |wanted: &[u8]| listing.iter().any(|(name, _)| name == wanted);
        let mut ignore_files = Vec::new();
        memory.index = holds(b".git")
            .then(|| memory.index.take().or_else(|| Index::open(self.rules.git, position.full)))
            .flatten();
        if let Some(index) = &mut memory.index {
            index.refresh(self.rules.git, position.full, self.began);
            if let Place::Checkout { global_excludes: Some(path), .. } = &self.rules.place {
                ignore_files.push(path.clone());
            }
            ignore_files.push(index.excludes.clone());
            if position.depth > 0 {
                self.note(|findings| findings.repositories.push(position.path.clone()));
            }
        }
        if holds(b".gitignore") {
            ignore_files.push(position.full.join(".gitignore"));
        }
        memory.ignore_files = IgnoreFiles::refresh(memory.ignore_files.take(), position.full, &ignore_files);

        // A nested repository answers only to its own rules.
        let index = memory.index.as_ref();
        let rules =
            IgnoreRules { files: memory.ignore_files.as_ref(), outer: position.rules.filter(|_| index.is_none()) };
        let tracked = index.map(|index| &*index.tracked).or(position.tracked);
        let inside_ignored = position.inside_ignored && index.is_none();

        let children: Vec<_> = listing
            .into_iter()
            .filter(|(name, _)| position.depth > 0 || name != b".git")
            .map(|(name, metadata)| (memory.children.remove(&name), name, metadata))
            .collect();
        let scanned = children.into_par_iter().map(|(mut remembered, name, metadata)| {
            let (full, path) = (position.full.join(OsStr::from_bytes(&name)), position.path.child(&name));
            let child = Position {
                full: &full,
                path: &path,
                depth: position.depth + 1,
                rules: Some(&rules),
                inside_ignored: inside_ignored || name == b".git" || rules.ignores(&full, metadata.is_dir()),
                tracked: tracked.and_then(|known| known.children.get(&name)),
                base: position.base.and_then(|known| known.children.get(&name)),
            };
            let entry = self.entry(child, &metadata, &mut remembered)?;
            Ok((name, entry, remembered))
        });
        let scanned = scanned.collect::<Result<Vec<_>>>()?;

        let mut tree = Tree::default();
        memory.children.clear();
        for (name, entry, remembered) in scanned {
            memory.children.extend(remembered.map(|remembered| (name.clone(), remembered)));
            tree.0.extend(entry.map(|entry| (name, entry)));
        }
        Ok(tree)
    }

    fn entry(&self, position: Position<'_>, metadata: &Metadata, memory: &mut Option<Memory>) -> Result<Option<Entry>> {
        let mut ignored = position.inside_ignored && position.tracked.is_none() && position.base.is_none();
        self.rules.effort.count_file()?;
        if matches!(&self.rules.place, Place::Checkout { state, .. } if ignored || state == position.full) {
            return Ok(None);
        }
        // Left by a crash in a rollback or a sync, and no work of the agent's.
        let is_leftover = matches!(self.rules.place, Place::Workspace) && super::write::is_temporary(position.full);
        if is_leftover && position.base.is_none() && fs::remove_file(position.full).is_ok() {
            return Ok(None);
        }
        let too_large = metadata.size() > self.rules.limits.ignored_bytes;
        let node = if position.full.ends_with(".git") || (ignored && (metadata.is_dir() || too_large)) {
            Some(Node::Omitted)
        } else if metadata.is_dir() {
            let mut folder = match memory.take() {
                Some(Memory::Folder(folder)) => folder,
                _ => Box::default(),
            };
            match list(position.full) {
                Ok(listing) => {
                    let is_empty = listing.is_empty();
                    let tree = self.folder(position, listing, &mut folder)?;
                    // A cache that ignores itself from within must not arrive as an empty folder: its tool would
                    // take it for set up, and never write that rule again.
                    let is_known = position.tracked.is_some() || position.base.is_some();
                    if tree.0.is_empty() && !is_empty && !is_known && folder.index.is_none() {
                        return Ok(None);
                    }
                    ignored = !tree.0.is_empty() && tree.0.values().all(|entry| entry.ignored);
                    *memory = Some(Memory::Folder(folder));
                    Some(Node::Folder { mode: mode_of(metadata), id: tree.save(self.rules.store)? })
                }
                Err(error) => unreadable(error, position.full)?,
            }
        } else if metadata.is_symlink() {
            match fs::read_link(position.full) {
                Ok(target) => Some(Node::Link { id: self.rules.store.put(target.as_os_str().as_bytes())? }),
                Err(error) => unreadable(error, position.full)?,
            }
        } else if metadata.is_file() {
            self.file(position, metadata, memory)?
        } else {
            Some(Node::Omitted)
        };
        if node.is_some_and(|node| !node.is_covered()) {
            self.note(|findings| findings.left_out.push(position.path.clone()));
        }
        Ok(node.map(|node| Entry { node, ignored }))
    }

    fn file(&self, position: Position<'_>, metadata: &Metadata, memory: &mut Option<Memory>) -> Result<Option<Node>> {
        let saved = metadata.size() <= self.rules.limits.untracked_bytes
            || [position.tracked, position.base].into_iter().flatten().any(|known| known.always_saved);
        let stamp = Stamp::settled(metadata, self.began);
        if let Some(Memory::File(known, node)) = memory
            && Some(*known) == stamp
            && node.is_covered() == saved
        {
            return Ok(Some(*node));
        }
        let file = match open_file(position.full) {
            Ok(file) => file,
            Err(error) => return unreadable(error, position.full),
        };
        let (id, size) = if saved {
            self.rules.store.put_file(file, metadata.size(), position.full)?
        } else {
            copy_hashing(file, &mut io::sink()).at("read", position.full)?
        };
        let node = Node::File { mode: mode_of(metadata), id, size, saved };
        *memory = stamp.map(|stamp| Memory::File(stamp, node));
        Ok(Some(node))
    }
}
