//! The branch that a repository is on, and what git is in the middle of there.

use std::fs;
use std::path::{Path, PathBuf};

use super::git::Git;
use crate::problem::{FileContext, Result};
use crate::run::{CheckoutState, GitOperation};

/// The first of these that exists in a git folder tells the operation. A rebase may have stopped at a merge or a pick.
const SIGNS: [(&str, GitOperation); 7] = [
    ("rebase-apply/applying", GitOperation::Am),
    ("rebase-apply", GitOperation::Rebase),
    ("rebase-merge", GitOperation::Rebase),
    ("MERGE_HEAD", GitOperation::Merge),
    ("CHERRY_PICK_HEAD", GitOperation::CherryPick),
    ("REVERT_HEAD", GitOperation::Revert),
    ("sequencer", GitOperation::CherryPick),
];
const OPERATION_FILES: &str = "rebase-apply rebase-merge sequencer MERGE_HEAD MERGE_MSG MERGE_MODE CHERRY_PICK_HEAD \
                               REVERT_HEAD REBASE_HEAD ORIG_HEAD AUTO_MERGE";

/// A linked worktree has one of its own.
fn git_folder(git: &Git, top: &Path) -> Result<PathBuf> {
    Ok(top.join(git.line(top, &["rev-parse", "--git-dir"])?))
}

fn operation_in(folder: &Path) -> Option<GitOperation> {
    SIGNS.into_iter().find(|(name, _)| folder.join(name).exists()).map(|(_, operation)| operation)
}

pub fn checkout_state(git: &Git, top: &Path) -> Result<CheckoutState> {
    let folder = git_folder(git, top)?;
    let rebased = |name| fs::read_to_string(folder.join(name).join("head-name")).ok();
    let head = git.line(top, &["symbolic-ref", "--quiet", "HEAD"]).ok();
    let head = head.or_else(|| rebased("rebase-merge")).or_else(|| rebased("rebase-apply"));
    Ok(CheckoutState {
        branch: head.and_then(|head| Some(head.trim_end().strip_prefix("refs/heads/")?.to_owned())),
        operation: operation_in(&folder),
        signs: git.line(top, &["config", "--type=bool", "commit.gpgsign"]).is_ok_and(|value| value == "true"),
    })
}

/// Lets git in `target` go on with what it has begun in `source`.
pub fn copy_operation(git: &Git, source: &Path, target: &Path) -> Result<()> {
    let folder = git_folder(git, source)?;
    if operation_in(&folder).is_none() {
        return Ok(());
    }
    OPERATION_FILES.split_whitespace().try_for_each(|name| copy(&folder.join(name), &target.join(".git").join(name)))
}

/// No links, since git changes these files in place.
fn copy(from: &Path, to: &Path) -> Result<()> {
    let Ok(entries) = fs::read_dir(from) else {
        return if from.is_file() { fs::copy(from, to).map(drop).at("copy", from) } else { Ok(()) };
    };
    fs::create_dir_all(to).at("create", to)?;
    entries.flatten().try_for_each(|entry| copy(&entry.path(), &to.join(entry.file_name())))
}
