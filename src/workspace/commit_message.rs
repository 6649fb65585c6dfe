//! The message for a commit of an agent's work.

use std::collections::{HashMap, HashSet};

use super::agent_commits::AgentCommit;
use super::git_entries::GitEntry;
use super::tree::{Difference, Node};
use super::working_copy::Workspace;
use crate::lines::{Comparison, is_binary};
use crate::run::FilePath;
use crate::text::{capitalized, count, name_some, printable};

/// Each costs two calls of git for every commit that touches it.
const FILES_COMPARED: usize = 10;
const LARGEST_COMPARED: u64 = 4 << 20;
const LONGEST_SUBJECT: usize = 72;

/// The messages of those commits whose work is among these changes, as one. The user may have rejected or not picked
/// all that another did, even in the same file.
pub fn joined_message(workspace: &Workspace, commits: &[AgentCommit], files: &[Difference]) -> Option<String> {
    let Workspace { store, git, top, .. } = workspace;
    let is_touched = |file: &&Difference| commits.iter().flat_map(|it| &it.changes).any(|it| it.path == file.path);
    let stored = |node: Option<Node>| match node {
        Some(Node::File { id, saved: true, size: ..=LARGEST_COMPARED, .. }) => store.get(id).ok(),
        node => node.is_none().then(Vec::new),
    };
    let committed = |entry: &Option<GitEntry>| match entry {
        Some(entry) => git.run(top, &["cat-file", "blob", &entry.id]).ok(),
        None => Some(Vec::new()),
    };
    let (mut kept, mut compared) = (ChangedLines::default(), HashSet::new());
    for file in files.iter().filter(is_touched).take(FILES_COMPARED) {
        if let Some(lines) = ChangedLines::between(stored(file.before), stored(file.after)) {
            kept.added.extend(lines.added);
            kept.removed.extend(lines.removed);
            compared.insert(&file.path);
        }
    }
    let mut messages = Vec::new();
    for commit in commits.iter().rev() {
        let (mut is_about, mut rewritten) = (false, Vec::new());
        for change in commit.changes.iter().filter(|it| files.iter().any(|file| file.path == it.path)) {
            let lines = compared
                .contains(&change.path)
                .then(|| ChangedLines::between(committed(&change.before), committed(&change.after)));
            // Where the lines cannot tell, the path does.
            is_about |= lines.as_ref().and_then(Option::as_ref).is_none_or(|lines| lines.overlaps(&kept));
            rewritten.extend(lines.flatten().into_iter().flat_map(|lines| lines.removed));
        }
        if is_about {
            // An earlier commit whose lines this one has rewritten is part of the same work.
            kept.added.extend(rewritten);
            messages.insert(0, commit.message.as_str());
        }
    }
    (!messages.is_empty()).then(|| messages.join("\n\n"))
}

/// Without those that are only punctuation, which any two changes may share.
#[derive(Default)]
struct ChangedLines {
    added: HashSet<Vec<u8>>,
    removed: HashSet<Vec<u8>>,
}

impl ChangedLines {
    /// Nothing if there are none, or if a side is unknown or is not text.
    fn between(before: Option<Vec<u8>>, after: Option<Vec<u8>>) -> Option<Self> {
        let (before, after) = before.zip(after).filter(|(before, after)| !is_binary(before) && !is_binary(after))?;
        let (comparison, mut lines) = (Comparison::new(&before, &after), Self::default());
        let telling = |line: &&[u8]| line.iter().any(u8::is_ascii_alphanumeric).then(|| line.trim_ascii().to_vec());
        for (old, new) in comparison.edits() {
            lines.removed.extend(comparison.old[old].iter().filter_map(telling));
            lines.added.extend(comparison.new[new].iter().filter_map(telling));
        }
        (!lines.added.is_empty() || !lines.removed.is_empty()).then_some(lines)
    }

    fn overlaps(&self, other: &Self) -> bool {
        !self.added.is_disjoint(&other.added) || !self.removed.is_disjoint(&other.removed)
    }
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
