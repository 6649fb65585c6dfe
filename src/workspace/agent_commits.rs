//! The commits that an agent has made in its workspace, and the message for a commit of its work.

use std::collections::{HashMap, HashSet};

use super::git_entries::{GitChange, empty_tree, git_changes};
use super::tree::{Difference, Node};
use super::working_copy::Workspace;
use crate::problem::Result;
use crate::run::{FilePath, Head};
use crate::text::{capitalized, count, is_among, name_some, printable};

const MOST_COMMITS: usize = 200;
const LONGEST_SUBJECT: usize = 72;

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
    let ids = |tip: &[&str]| git.line(top, &[&["rev-list"], since.as_deref().as_slice(), tip, &["--"]].concat());
    // What it has merged in from a remote is not its work, but what it has pushed there still is.
    let (all, unpushed) = (ids(&["HEAD"])?, ids(&["HEAD", "--not", "--remotes"])?);
    let unpushed: HashSet<_> = unpushed.lines().collect();
    let own: Vec<_> = all.lines().filter(|&id| made.contains(id) || unpushed.contains(id)).take(MOST_COMMITS).collect();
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

/// The messages of those commits that touch these files, as one.
pub fn joined_message(commits: &[AgentCommit], files: &[Difference]) -> Option<String> {
    let is_about =
        |commit: &&AgentCommit| commit.changes.iter().any(|it| files.iter().any(|file| file.path == it.path));
    let messages: Vec<_> = commits.iter().filter(is_about).map(|commit| commit.message.as_str()).collect();
    (!messages.is_empty()).then(|| messages.join("\n\n"))
}

/// "Update tax.py and add test_tax.py", without folders if it must be. With more names than fit, "Update 9 files".
pub fn message_from_files(files: &[Difference]) -> String {
    if files.is_empty() {
        return "Bring the branch up to date".to_owned();
    }
    let content = |node: Option<Node>| node.filter(|node| !matches!(node, Node::File { size: 0, .. }))?.blob();
    let mut gone: HashMap<_, _> =
        files.iter().filter(|it| it.after.is_none()).filter_map(|it| Some((content(it.before)?, &it.path))).collect();
    let new = files.iter().filter(|file| file.before.is_none());
    let old_names: HashMap<_, _> = new.filter_map(|it| Some((&it.path, gone.remove(&content(it.after)?)?))).collect();
    let moved: HashSet<_> = old_names.values().copied().collect();
    let sentence = |name: &dyn Fn(&FilePath) -> String, describe: &dyn Fn(Vec<String>) -> String| {
        let deed = |Difference { path, before, after }: &Difference| match (before, after, old_names.get(path)) {
            (_, _, Some(old)) => Some(("rename", format!("{} to {path}", name(old)))),
            (None, ..) => Some(("add", name(path))),
            (_, None, _) => (!moved.contains(path)).then(|| ("remove", name(path))),
            _ => Some(("update", name(path))),
        };
        let parts = ["update", "add", "rename", "remove"].into_iter().filter_map(|wanted| {
            let paths = files.iter().filter_map(deed).filter(|(verb, _)| *verb == wanted).map(|(_, name)| name);
            let paths: Vec<_> = paths.collect();
            (!paths.is_empty()).then(|| format!("{wanted} {}", describe(paths)))
        });
        let parts: Vec<_> = parts.collect();
        // A list within a list would be hard to read.
        let text = if parts.iter().any(|part| part.contains(", ")) { parts.join("; ") } else { name_some(&parts, 4) };
        capitalized(&printable(&text).replace('\n', " "))
    };
    let whole = sentence(&FilePath::to_string, &|names| names.join(", "));
    let short = sentence(&|path| path.as_path().file_name().unwrap_or_default().display().to_string(), &|names| {
        names.join(", ")
    });
    let named = [whole, short].into_iter().find(|subject| subject.len() <= LONGEST_SUBJECT);
    named.unwrap_or_else(|| sentence(&FilePath::to_string, &|names| count(names.len(), "file")))
}
