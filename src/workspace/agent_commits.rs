//! The commits that an agent has made in its workspace.

use std::collections::HashSet;

use super::git_entries::{GitChange, empty_tree, git_changes};
use super::working_copy::Workspace;
use crate::problem::Result;
use crate::run::Head;
use crate::text::{is_among, printable};

const MOST_COMMITS: usize = 200;

pub struct AgentCommit {
    pub message: String,
    pub changes: Vec<GitChange>,
}

/// Oldest first, without those that the user has in the commits `onto` already. A workspace that is gone has none.
pub fn agent_commits(workspace: &Workspace, now: Head, onto: &[&str]) -> Vec<AgentCommit> {
    read(workspace, now, onto).unwrap_or_default()
}

fn read(workspace: &Workspace, now: Head, onto: &[&str]) -> Result<Vec<AgentCommit>> {
    let (Workspace { git, top, checkout, .. }, base) = (workspace, workspace.load_head(now)?.base);
    let since = base.origin.or(base.commit).map(|origin| format!("^{origin}"));
    let taken = if onto.is_empty() {
        String::new()
    } else {
        let most = format!("--max-count={MOST_COMMITS}");
        let log = ["log", "-z", "--no-merges", "--no-show-signature", "--ignore-missing", "--format=%B", &most];
        git.line(checkout, &[&log, since.as_deref().as_slice(), onto].concat())?
    };
    let (made, mut commits) = (made_in_workspace(workspace), Vec::new());
    let (own, _) = own_and_pulled(workspace, &made, &[since.as_deref().as_slice(), &["HEAD"]].concat())?;
    let own: Vec<_> = own.iter().map(String::as_str).take(MOST_COMMITS).collect();
    if own.is_empty() {
        return Ok(commits);
    }
    let show = ["log", "-z", "--no-merges", "--no-show-signature", "--no-walk=unsorted", "--format=%H%n%P%n%B"];
    for record in git.line(top, &[&show[..], &own, &["--"]].concat())?.split('\0').rev() {
        let [id, parent, message] = record.splitn(3, '\n').collect::<Vec<_>>()[..] else { continue };
        let message = printable(message.trim());
        // Nor is what it has merged in from the user's other branches.
        let is_own = || made.contains(id) || git.commit(checkout, id).is_none();
        if !message.is_empty() && !taken.contains(&message) && is_own() {
            let parent = if parent.is_empty() { empty_tree(git, top)? } else { parent.to_owned() };
            commits.push(AgentCommit { changes: git_changes(git, top, &parent, id)?, message });
        }
    }
    Ok(commits)
}

/// The ids of the commits in a range, newest first. What the agent has merged in from a remote is not its work, but what
/// it has `made` and pushed there still is.
pub(super) fn own_and_pulled(
    Workspace { git, top, .. }: &Workspace,
    made: &HashSet<String>,
    range: &[&str],
) -> Result<(Vec<String>, Vec<String>)> {
    let ids = |except: &[&str]| git.line(top, &[&["rev-list"], range, except, &["--"]].concat());
    let (all, unpushed) = (ids(&[])?, ids(&["--not", "--remotes"])?);
    let unpushed: HashSet<_> = unpushed.lines().collect();
    Ok(all.lines().map(str::to_owned).partition(|id| made.contains(id) || unpushed.contains(id.as_str())))
}

/// The ids of the commits that were made there, as far as git's reflog tells.
pub(super) fn made_in_workspace(Workspace { git, top, .. }: &Workspace) -> HashSet<String> {
    const MAKING: &str = "commit revert cherry-pick am (pick) (continue) (reword) (squash) (fixup)";
    let reflog = git.line(top, &["log", "--walk-reflogs", "--no-show-signature", "--format=%H %gs", "HEAD", "--"]);
    let made = |line: &str| {
        let (id, action) = line.split_once(':')?.0.split_once(' ')?;
        action.split(' ').any(|word| is_among(word, MAKING)).then(|| id.to_owned())
    };
    reflog.unwrap_or_default().lines().filter_map(made).collect()
}
