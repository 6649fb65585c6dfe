//! Keeps an agent's git commands from turning the user's work into a deletion to be accepted.
//!
//! A workspace begins with their uncommitted work in it, and `git reset --hard` takes that away like any other. A switch
//! to another branch does the same to their commits. The base then gets git's version of the file too. So accept brings
//! only what the agent did afterwards, and a sync brings the work back.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::base::shift;
use super::changes::changed_files;
use super::checkpoint::Checkpoint;
use super::discarding::{Evidence, GitUse, takes_a_side};
use super::git::Git;
use super::git_entries::{GitEntry, committed_entries};
use super::store::Store;
use super::tree::{Difference, Lookup, Node};
use crate::lines::{Comparison, is_binary};
use crate::problem::{ProblemKind, Result};
use crate::run::{Bytes, FilePath, ObjectId};

const LARGEST_COMPARED: u64 = 4 << 20;

pub struct Repository<'a> {
    pub store: &'a Store,
    pub git: &'a Git,
    pub top: &'a Path,
    /// Since the last checkpoint. An agent that resets the branch that it is on means to drop those commits.
    pub has_switched_branch: bool,
}

/// Brings the base of a new checkpoint up to date, given the files before it and the commands run since:
/// the agent's, and those that git has `traced`.
pub fn protect(
    repository: &Repository<'_>,
    checkpoint: &mut Checkpoint,
    previous: ObjectId,
    commands: &[String],
    traced: &BTreeSet<String>,
) -> Result<()> {
    if commands.is_empty() && checkpoint.base.uncommitted.is_empty() {
        return Ok(());
    }
    let changed = match changed_files(repository.store, previous, checkpoint.tree) {
        Err(problem) if problem.is(ProblemKind::Damaged) => {
            changed_files(repository.store, checkpoint.base.tree, checkpoint.tree)?
        }
        changed => changed?,
    };
    repository.give_back(checkpoint, &changed)?;
    let Repository { git, top, .. } = repository;
    let is_path = |name: &str| top.join(name).exists() && git.commit(top, name).is_none();
    let git_use = (!commands.is_empty()).then(|| GitUse::new(commands, traced, &is_path));
    let Some(git_use) = git_use.filter(|git_use| !git_use.is_empty()) else { return Ok(()) };
    let (written, others): (Vec<_>, Vec<_>) =
        changed.into_iter().partition(|change| git_use.on(&change.path.to_string()) == Evidence::Wrote);
    let mut taken = repository.taken_away(checkpoint, &written)?;
    if takes_a_side(commands.iter().chain(traced)) {
        // Resolving a conflict of the user's own is the agent's work.
        taken.retain(|change| !repository.has_conflict(change.before).unwrap_or(false));
    }
    taken.extend(match git_use.elsewhere {
        Evidence::None | Evidence::Wrote => Vec::new(),
        // Git writes its index after the files that it restores.
        Evidence::Hidden if !others.iter().any(|change| repository.is_index_newer(change)) => Vec::new(),
        // Only a file that is exactly git's version shows that git had a hand in it.
        Evidence::Hidden | Evidence::Read => {
            let mut taken = repository.taken_away(checkpoint, &others)?;
            let now: HashMap<_, _> =
                others.iter().map(|change| (&change.path, change.after.and_then(Node::blob))).collect();
            taken.retain(|it| now.get(&it.path) == Some(&it.after.and_then(Node::blob)));
            // A file that is only gone could have been deleted by anything.
            if taken.iter().any(|it| it.after.is_some()) { taken } else { Vec::new() }
        }
    });
    checkpoint.base.tree = shift(repository.store, checkpoint.base.tree, &taken)?;
    checkpoint.base.uncommitted.retain(|earlier| taken.iter().all(|change| change.path != earlier.path));
    checkpoint.base.uncommitted.extend(taken);
    Ok(())
}

impl Repository<'_> {
    fn is_index_newer(&self, change: &Difference) -> bool {
        let modified =
            |path: &Path| self.top.join(path).symlink_metadata().and_then(|metadata| metadata.modified()).ok();
        modified(change.path.as_path()).is_some_and(|file| modified(Path::new(".git/index")) >= Some(file))
    }

    /// Puts the user's version back into the base where the workspace has it again, as after `git stash pop`.
    fn give_back(&self, checkpoint: &mut Checkpoint, changed: &[Difference]) -> Result<()> {
        let now: HashMap<_, _> = changed.iter().map(|change| (&change.path, change.after)).collect();
        let (mut returned, mut still_away) = (Vec::new(), Vec::new());
        for taken in std::mem::take(&mut checkpoint.base.uncommitted) {
            match now.get(&taken.path) {
                Some(&now) if self.distance(now, taken.before)? < self.distance(now, taken.after)? => {
                    returned.push(taken.reversed())
                }
                _ => still_away.push(taken),
            }
        }
        checkpoint.base.tree = shift(self.store, checkpoint.base.tree, &returned)?;
        checkpoint.base.uncommitted = still_away;
        Ok(())
    }

    /// The changed files that had work of the user's in the base, and are now no further from a version of git's that
    /// lacks it.
    fn taken_away(&self, checkpoint: &Checkpoint, changed: &[Difference]) -> Result<Vec<Difference>> {
        let (mut base, mut by_repository) =
            (Lookup::new(self.store, checkpoint.base.tree), BTreeMap::<_, Vec<_>>::new());
        for change in changed {
            let users = base.offered(&change.path)?.filter(|node| node.blob().is_some());
            if !Node::same(users, change.after) {
                // A repository that the agent has made holds no work of the user's.
                let nested = change.path.parents().rfind(|folder| {
                    let git = folder.child(b".git");
                    self.top.join(git.as_path()).exists() && base.entry(&git).is_ok_and(|entry| entry.is_some())
                });
                by_repository.entry(nested).or_default().push((change, users));
            }
        }
        let mut taken = Vec::new();
        for (nested, candidates) in by_repository {
            let origin = checkpoint.base.origin.as_deref().or(checkpoint.base.commit.as_deref());
            let commit = Commit::read(self, nested.as_ref(), if nested.is_some() { Some("HEAD") } else { origin })?;
            let older = if nested.is_none() && self.has_switched_branch {
                self.commit_gone_back_to(checkpoint, origin)?
            } else {
                None
            };
            for (change, users) in candidates {
                let mut committed = commit.version(self, &change.path, users)?;
                if let Some(older) = &older {
                    let earlier = older.version(self, &change.path, users)?;
                    if self.distance(change.after, earlier)? < self.distance(change.after, committed)? {
                        committed = earlier;
                    }
                }
                if !Node::same(committed, users) && self.is_without(change.after, users, committed)? {
                    // Git sets a mode by the umask, so the file itself says best what it is.
                    let is_exact = change.after.and_then(Node::blob) == committed.and_then(Node::blob);
                    taken.push(Difference {
                        path: change.path.clone(),
                        before: users,
                        after: if is_exact { change.after } else { committed },
                    });
                }
            }
        }
        Ok(taken)
    }

    /// The newest of the user's commits that the workspace's history still has, if it has lost `origin`, on which it began.
    fn commit_gone_back_to(&self, checkpoint: &Checkpoint, origin: Option<&str>) -> Result<Option<Commit>> {
        let present = checkpoint.head.commit.as_deref();
        let Some(origin) = origin.filter(|&origin| Some(origin) != present) else { return Ok(None) };
        // With none in common, or a git that fails, all of the user's files count as left behind.
        let shared = present.and_then(|present| self.git.line(self.top, &["merge-base", origin, present]).ok());
        (shared.as_deref() != Some(origin)).then(|| Commit::read(self, None, shared.as_deref())).transpose()
    }

    /// In doubt it is: the worst that follows is a conflict at accept.
    fn is_without(&self, now: Option<Node>, users: Option<Node>, committed: Option<Node>) -> Result<bool> {
        Ok(match (now, committed) {
            // Git may have gone back to before the file was committed, which takes the user's lines along.
            (None, _) => true,
            // Every resolution is nearer to git's version than to the markers.
            _ if self.has_conflict(users)? => self.distance(now, committed)? == 0,
            _ => self.distance(now, committed)? <= self.distance(now, users)?,
        })
    }

    fn has_conflict(&self, node: Option<Node>) -> Result<bool> {
        let Some(Node::File { id, size: ..=LARGEST_COMPARED, saved: true, .. }) = node else { return Ok(false) };
        Ok(self.store.get(id)?.split(|&byte| byte == b'\n').any(|line| line.starts_with(b"<<<<<<< ")))
    }

    /// How many lines differ. The largest number stands for files that differ and cannot be compared.
    fn distance(&self, one: Option<Node>, other: Option<Node>) -> Result<usize> {
        if one.and_then(Node::blob) == other.and_then(Node::blob) {
            return Ok(usize::from(!Node::same(one, other)));
        }
        let text = |node| match node {
            Some(Node::File { id, size: ..=LARGEST_COMPARED, saved: true, .. }) => {
                self.store.get(id).map(|it| Some(it).filter(|it| !is_binary(it)))
            }
            node => Ok(node.is_none().then(Vec::new)),
        };
        let counts = text(one)?.zip(text(other)?).map(|(one, other)| Comparison::new(&one, &other).counts());
        Ok(counts.map_or(usize::MAX, |(added, removed)| 1 + added + removed))
    }
}

/// The files of one commit, by their path from the top of the workspace.
struct Commit {
    folder: FilePath,
    files: HashMap<FilePath, GitEntry>,
}

impl Commit {
    /// Empty if there is no such commit, as in a repository that has none yet.
    fn read(repository: &Repository<'_>, nested: Option<&FilePath>, revision: Option<&str>) -> Result<Self> {
        let folder = nested.cloned().unwrap_or_default();
        let top = repository.top.join(folder.as_path());
        let files = committed_entries(repository.git, &top, revision)?.into_iter().filter(|it| !it.1.is_submodule());
        Ok(Self { files: files.map(|(path, entry)| (folder.child(&path.0), entry)).collect(), folder })
    }

    /// The file as git would write it. That is `users` itself if that holds no uncommitted work.
    fn version(&self, repository: &Repository<'_>, path: &FilePath, users: Option<Node>) -> Result<Option<Node>> {
        let Some(GitEntry { mode, id }) = self.files.get(path) else { return Ok(None) };
        let store = repository.store;
        let mode = match users {
            Some(Node::File { mode: own, .. }) if (own & 0o100 != 0) == (mode == "100755") => own,
            _ => u32::from_str_radix(mode, 8).unwrap_or(0o644) & 0o777,
        };
        if let Some(node @ Node::File { id: content, mode: own, saved: true, .. }) = users
            && own == mode
            && super::patch::git_id(&store.get(content)?) == *id
        {
            return Ok(Some(node));
        }
        let inside =
            Bytes([b"--path=", &path.0[self.folder.0.len() + usize::from(!self.folder.0.is_empty())..]].concat());
        let is_link = self.files[path].mode == "120000";
        let how =
            if is_link { vec!["blob".as_ref()] } else { vec!["--filters".as_ref(), OsStr::from_bytes(&inside.0)] };
        let arguments = [vec![OsStr::new("cat-file")], how, vec![id.as_ref()]].concat();
        let bytes = repository.git.run(&repository.top.join(self.folder.as_path()), &arguments)?;
        let (id, size) = (store.put(&bytes)?, bytes.len() as u64);
        Ok(Some(if is_link { Node::Link { id } } else { Node::File { mode, id, size, saved: true } }))
    }
}
