//! The commits that an agent has made in its workspace, and the message for a commit of its work.

use std::collections::{HashMap, HashSet};

use super::git_entries::{GitChange, empty_tree, git_changes};
use super::tree::{Difference, Node};
use super::working_copy::Workspace;
use crate::problem::Result;
use crate::run::{FilePath, Head};
use crate::text::{capitalized, count, name_some, printable};

const MOST_COMMITS: &str = "--max-count=200";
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
    let log = |folder, format: &str, tip: &[&str]| {
        let options = ["log", "-z", "--reverse", "--no-merges", "--no-show-signature", MOST_COMMITS, format];
        git.line(folder, &[&options, since.as_deref().as_slice(), tip].concat())
    };
    let taken = if onto.is_empty() {
        String::new()
    } else {
        log(checkout, "--format=%B", &[&["--ignore-missing"], onto].concat())?
    };
    let mut commits = Vec::new();
    for record in log(top, "--format=%H%n%P%n%B", &["HEAD", "--not", "--remotes"])?.split('\0') {
        let [id, parent, message] = record.splitn(3, '\n').collect::<Vec<_>>()[..] else { continue };
        let message = printable(message.trim());
        // What it has merged in from the user's other branches is not its work.
        if !message.is_empty() && !taken.contains(&message) && git.commit(checkout, id).is_none() {
            let parent = if parent.is_empty() { empty_tree(git, top)? } else { parent.to_owned() };
            commits.push(AgentCommit { changes: git_changes(git, top, &parent, id)?, message });
        }
    }
    Ok(commits)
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
        capitalized(&printable(&name_some(&parts.collect::<Vec<_>>(), 4)).replace('\n', " "))
    };
    let whole = sentence(&FilePath::to_string, &|names| names.join(", "));
    let short = sentence(&|path| path.as_path().file_name().unwrap_or_default().display().to_string(), &|names| {
        names.join(", ")
    });
    let named = [whole, short].into_iter().find(|subject| subject.len() <= LONGEST_SUBJECT);
    named.unwrap_or_else(|| sentence(&FilePath::to_string, &|names| count(names.len(), "file")))
}
