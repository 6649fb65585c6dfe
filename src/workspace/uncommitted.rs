//! Keeps an agent's git commands from turning the user's uncommitted work into a deletion to be accepted.
//!
//! A workspace begins with that work in it, and `git reset --hard` takes it away like any other. The base then gets
//! git's version of the file too. So accept brings only what the agent did afterwards, and a sync brings the work back.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::base::shift;
use super::changes::changed_files;
use super::checkpoint::Checkpoint;
use super::git::Git;
use super::store::Store;
use super::tree::{Difference, Lookup, Node};
use crate::lines::{Comparison, is_binary};
use crate::problem::{ProblemKind, Result};
use crate::run::{Bytes, FilePath, ObjectId};
use crate::shell::{self, Risk};

const LARGEST_COMPARED: u64 = 4 << 20;

pub struct Repository<'a> {
    pub store: &'a Store,
    pub git: &'a Git,
    pub top: &'a Path,
}

/// How likely it is that git discarded changes, by the text of a command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Evidence {
    None,
    /// It runs a script or an unknown program, which may have called git in a way that git did not record.
    Hidden,
    Named,
}

fn evidence(command: &str) -> Evidence {
    let script = shell::parse(command);
    let mut spellings = script.parts.iter().flat_map(|part| part.spellings.iter().chain(&part.wrapped));
    let is_opaque =
        |risk: &Risk| matches!(risk, Risk::ProjectCode | Risk::InlineCode | Risk::UnknownProgram | Risk::Opaque);
    if spellings.any(|words| discards(words))
        || (!script.is_whole && shell::guess_commands(command).any(|words| discards(&words)))
    {
        Evidence::Named
    } else if !script.is_understood() || script.parts.iter().flat_map(|part| &part.meaning.risks).any(is_opaque) {
        Evidence::Hidden
    } else {
        Evidence::None
    }
}

fn discards(words: &[String]) -> bool {
    let [program, subcommand, rest @ ..] = words else { return false };
    let has = |flags: &str| rest.iter().any(|word| flags.split(' ').any(|flag| flag == word));
    let has_letter =
        |letter| rest.iter().any(|word| word.starts_with('-') && !word.starts_with("--") && word.contains(letter));
    program == "git"
        && match subcommand.as_str() {
            // That resolves a conflict.
            _ if has("--ours --theirs") => false,
            "reset" => has("--hard --merge --keep"),
            // Once the agent has committed the user's work, any move through history can take it away.
            "checkout" | "switch" => {
                let names = rest.iter().filter(|word| !word.starts_with('-')).count();
                let only_branches = "bBcC".chars().any(has_letter) && names == 1;
                has_letter('f') || has("--force --discard-changes") || !only_branches
            }
            "revert" | "rebase" | "cherry-pick" | "merge" | "pull" | "am" | "bisect" | "sparse-checkout" => true,
            // An old version of a file, which the shell may write over the present one.
            "show" | "cat-file" => rest.iter().any(|word| !word.starts_with('-') && word.contains(':')),
            "apply" => has_letter('R') || has("--reverse"),
            "restore" => has_letter('W') || has("--worktree") || !(has_letter('S') || has("--staged")),
            "stash" => rest
                .first()
                .is_none_or(|word| !["list", "show", "pop", "apply", "drop", "clear"].contains(&word.as_str())),
            "clean" => !(has_letter('n') || has("--dry-run")),
            "checkout-index" | "read-tree" => true,
            _ => false,
        }
}

/// Brings the base of a new checkpoint up to date, given the files before it and the commands run since.
pub fn protect(
    repository: &Repository<'_>,
    checkpoint: &mut Checkpoint,
    previous: ObjectId,
    commands: &[String],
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
    // A checkpoint may cover thousands of commands, so only those are parsed that could decide it.
    let mut with_git = commands.iter().filter(|command| command.contains("git"));
    let strongest = match with_git.any(|command| evidence(command) == Evidence::Named) {
        true => Evidence::Named,
        false => {
            commands.iter().map(|command| evidence(command)).find(|it| *it != Evidence::None).unwrap_or(Evidence::None)
        }
    };
    let taken = match strongest {
        Evidence::Named => repository.taken_away(checkpoint, &changed)?,
        // Git writes its index after the files that it restores, and restores them exactly.
        Evidence::Hidden if changed.iter().any(|change| repository.is_index_newer(change)) => {
            let mut taken = repository.taken_away(checkpoint, &changed)?;
            let now: HashMap<_, _> =
                changed.iter().map(|change| (&change.path, change.after.and_then(Node::blob))).collect();
            taken.retain(|it| now.get(&it.path) == Some(&it.after.and_then(Node::blob)));
            // A file that is only gone could have been deleted by anything.
            if taken.iter().any(|it| it.after.is_some()) { taken } else { Vec::new() }
        }
        Evidence::Hidden | Evidence::None => Vec::new(),
    };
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

    /// The changed files that had uncommitted work in the base, and are now no further from git's version than from that.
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
            for (change, users) in candidates {
                let committed = commit.version(self, &change.path, users)?;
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
    /// Git's mode and id.
    files: HashMap<FilePath, (String, String)>,
}

impl Commit {
    /// Empty if there is no such commit, as in a repository that has none yet.
    fn read(repository: &Repository<'_>, nested: Option<&FilePath>, revision: Option<&str>) -> Result<Self> {
        let folder = nested.cloned().unwrap_or_default();
        let top = repository.top.join(folder.as_path());
        let commit = revision.and_then(|revision| repository.git.commit(&top, revision));
        let listing = commit
            .map(|commit| repository.git.run(&top, &["ls-tree", "-r", "-z", &commit]))
            .transpose()?
            .unwrap_or_default();
        let entry = |line: &[u8]| {
            let (facts, path) = line.split_at(line.iter().position(|&byte| byte == b'\t')?);
            let (mode, id) = str::from_utf8(facts).ok()?.split_once(" blob ")?;
            Some((folder.child(&path[1..]), (mode.to_owned(), id.to_owned())))
        };
        Ok(Self { files: listing.split(|&byte| byte == 0).filter_map(entry).collect(), folder })
    }

    /// The file as git would write it. That is `users` itself if that holds no uncommitted work.
    fn version(&self, repository: &Repository<'_>, path: &FilePath, users: Option<Node>) -> Result<Option<Node>> {
        let Some((mode, id)) = self.files.get(path) else { return Ok(None) };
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
        let is_link = self.files[path].0 == "120000";
        let how =
            if is_link { vec!["blob".as_ref()] } else { vec!["--filters".as_ref(), OsStr::from_bytes(&inside.0)] };
        let arguments = [vec![OsStr::new("cat-file")], how, vec![id.as_ref()]].concat();
        let bytes = repository.git.run(&repository.top.join(self.folder.as_path()), &arguments)?;
        let (id, size) = (store.put(&bytes)?, bytes.len() as u64);
        Ok(Some(if is_link { Node::Link { id } } else { Node::File { mode, id, size, saved: true } }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_commands_that_can_discard_work_are_evidence() {
        let named = "git reset --hard|cd a && git -C .. checkout -- .|bash -lc 'git stash -u'|git restore a|git clean -fd|\
            /usr/bin/git switch -f main|xargs git checkout HEAD --|git switch main|git switch -c a HEAD~|git revert HEAD";
        let harmless = "git reset HEAD~|git checkout -qb x|git switch -c x|git restore --staged a|git stash pop|git clean -nd|git checkout --ours a|rm a|echo git stash";
        for (commands, expected) in
            [(named, Evidence::Named), (harmless, Evidence::None), ("sh tidy.sh|make clean", Evidence::Hidden)]
        {
            commands.split('|').for_each(|command| assert_eq!(evidence(command), expected, "{command}"));
        }
    }
}
