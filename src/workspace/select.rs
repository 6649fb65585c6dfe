//! Narrowing a run's changes to the files and hunks that were picked, and applying changes to a tree.

use std::collections::{BTreeMap, BTreeSet};

use super::spelling::fold;
use super::store::Store;
use super::tree::{Difference, Entry, Node, Scope, Tree, compare};
use crate::lines;
use crate::problem::{Problem, Result};
use crate::run::{ObjectId, Pick, PickedLines};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    /// From the base towards the run's files.
    Accept,
    /// From the run's files back towards the base.
    Reject,
}

/// No picks stand for everything.
pub fn select(
    store: &Store,
    base: ObjectId,
    files: ObjectId,
    picks: &[Pick],
    direction: Direction,
) -> Result<Vec<Difference>> {
    let all = compare(store, Some(base), Some(files), Scope::Offered)?;
    for pick in picks {
        let is_current = |change: &Difference| match &pick.lines {
            Some(lines) => {
                change.path == pick.path && lines.versions == [change.before, change.after].map(|node| node?.blob())
            }
            None => change.path.is_within(&pick.path),
        };
        if !all.iter().any(is_current) {
            return Err(match pick.lines {
                Some(_) => Problem::new(
                    format!("{} has changed since it was shown", pick.path),
                    "Look at it again, then choose.",
                ),
                None => Problem::new(
                    format!("the run has no changes in {}", pick.path),
                    "`foredeck diff` shows its changes. Once you have accepted one, it is yours to commit or revert with git.",
                ),
            });
        }
    }
    let picks = &[picks, &other_spellings(&all, picks)].concat();
    let mut selected = Vec::new();
    for change in all {
        let change = if direction == Direction::Reject { change.reversed() } else { change };
        let is_whole =
            picks.is_empty() || picks.iter().any(|pick| pick.lines.is_none() && change.path.is_within(&pick.path));
        let is_needed_folder =
            change.after.is_some_and(Node::is_folder) && picks.iter().any(|pick| pick.path.is_within(&change.path));
        let hunks: Vec<_> =
            picks.iter().filter(|pick| pick.path == change.path).filter_map(|pick| pick.lines.as_ref()).collect();
        if is_whole || is_needed_folder {
            selected.push(change);
        } else if !hunks.is_empty() {
            selected.push(with_only(store, change, &hunks, direction)?);
        }
    }
    Ok(selected)
}

/// A rename that changes only the spelling goes whole. On some disks, either half alone would be the file's deletion.
fn other_spellings(all: &[Difference], picks: &[Pick]) -> Vec<Pick> {
    let comes_or_goes = || all.iter().filter(|change| change.before.is_none() || change.after.is_none());
    let is_picked = |change: &&Difference| picks.iter().any(|pick| change.path.is_within(&pick.path));
    let picked: BTreeSet<_> =
        comes_or_goes().filter(is_picked).map(|it| (fold(&it.path.0), it.after.is_none())).collect();
    let twins =
        comes_or_goes().filter(|it| !picked.is_empty() && picked.contains(&(fold(&it.path.0), it.after.is_some())));
    twins.map(|change| Pick { path: change.path.clone(), lines: None }).collect()
}

fn with_only(store: &Store, change: Difference, hunks: &[&PickedLines], direction: Direction) -> Result<Difference> {
    let is_file = |node: Option<Node>| matches!(node, None | Some(Node::File { .. }));
    let is_partial = change.before.zip(change.after).is_some() || hunks.iter().all(|hunk| hunk.is_line);
    let mode = [change.before, change.after].into_iter().flatten().find_map(|node| match node {
        Node::File { mode, .. } => Some(mode),
        _ => None,
    });
    // A file that comes or goes is one hunk, as is a link.
    let Some(mode) = mode.filter(|_| is_partial && is_file(change.before) && is_file(change.after)) else {
        return Ok(change);
    };
    let read = |node: Option<Node>| node.and_then(Node::blob).map_or(Ok(Vec::new()), |id| store.get(id));
    let (from, to) = (read(change.before)?, read(change.after)?);
    if lines::is_binary(&from) || lines::is_binary(&to) {
        return Ok(change);
    }
    let (from, to) = (lines::split(&from), lines::split(&to));
    let oriented = |hunk: &&PickedLines| match direction {
        Direction::Accept => (hunk.old.clone(), hunk.new.clone()),
        Direction::Reject => (hunk.new.clone(), hunk.old.clone()),
    };
    let mut hunks: Vec<_> = hunks.iter().map(oriented).collect();
    hunks.sort_by_key(|(replaced, replacement)| (replaced.start, replaced.end, replacement.start));
    hunks.dedup();
    let misfit =
        || Problem::new(format!("those lines are not a hunk of {}", change.path), "Look at it again, then choose.");
    let (mut kept, mut copied) = (Vec::<&[u8]>::new(), 0);
    for (replaced, replacement) in hunks {
        kept.extend(from.get(copied..replaced.start).ok_or_else(misfit)?);
        kept.extend(to.get(replacement).ok_or_else(misfit)?);
        copied = replaced.end;
    }
    kept.extend(from.get(copied..).ok_or_else(misfit)?);
    if kept.is_empty() && change.after.is_none() {
        return Ok(change);
    }
    let (mut bytes, uses_crlf) = (Vec::new(), kept.iter().any(|line| line.ends_with(b"\r\n")));
    for line in kept {
        // What was a file's last line may have no ending, and must not run into the next.
        if bytes.last().is_some_and(|last| *last != b'\n') {
            bytes.extend(if uses_crlf { &b"\r\n"[..] } else { b"\n" });
        }
        bytes.extend(line);
    }
    let after = Node::File { mode, id: store.put(&bytes)?, size: bytes.len() as u64, saved: true };
    Ok(Difference { after: Some(after), ..change })
}

/// The tree with each path set to its `after`.
pub fn graft(store: &Store, tree: ObjectId, changes: &[Difference]) -> Result<ObjectId> {
    if changes.is_empty() {
        return Ok(tree);
    }
    let changes: Vec<_> = changes.iter().map(|change| (change.path.0.as_slice(), change.after)).collect();
    graft_below(store, Some(tree), &changes)
}

type Placement<'a> = (&'a [u8], Option<Node>);

fn graft_below(store: &Store, id: Option<ObjectId>, changes: &[Placement<'_>]) -> Result<ObjectId> {
    let mut tree = Tree::load(store, id)?;
    let mut below: BTreeMap<&[u8], Vec<Placement<'_>>> = BTreeMap::new();
    for &(path, after) in changes {
        match (path.iter().position(|&byte| byte == b'/'), after) {
            (Some(slash), _) => below.entry(&path[..slash]).or_default().push((&path[slash + 1..], after)),
            (None, None) => drop(tree.0.remove(path)),
            // A folder brings none of its content; that has placements of its own.
            (None, Some(Node::Folder { mode, .. })) => {
                let id = tree
                    .0
                    .get(path)
                    .and_then(|entry| entry.node.tree())
                    .map_or_else(|| Tree::default().save(store), Ok)?;
                tree.0.insert(path.to_vec(), Entry { node: Node::Folder { mode, id }, ignored: false });
            }
            (None, Some(node)) => drop(tree.0.insert(path.to_vec(), Entry { node, ignored: false })),
        }
    }
    for (name, changes) in below {
        let (mode, id) = match tree.0.get(name).map(|entry| entry.node) {
            Some(Node::Folder { mode, id }) => (mode, Some(id)),
            _ if changes.iter().all(|(_, after)| after.is_none()) => continue,
            _ => (0o755, None),
        };
        tree.0.insert(
            name.to_vec(),
            Entry { node: Node::Folder { mode, id: graft_below(store, id, &changes)? }, ignored: false },
        );
    }
    tree.save(store)
}
