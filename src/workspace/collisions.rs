//! Finding files that two runs, or a run and the checkout, have both changed.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::Path;

use super::changes::changed_files;
use super::merge::merge_text;
use super::renames::find_renames;
use super::status::open_file;
use super::store::{Store, hash};
use super::tree::{Difference, Node};
use crate::run::{Collision, Run};

/// Larger files are not read, and are taken to collide only between runs.
const LARGEST: u64 = 4 << 20;

pub fn find_collisions(store: &Store, checkout: &Path, runs: &[Run]) -> Vec<Collision> {
    let mut by_path: BTreeMap<_, Vec<(&Run, Difference)>> = BTreeMap::new();
    for (run, head) in runs.iter().filter_map(|run| Some((run, run.head?))) {
        let files = changed_files(store, head.base, head.files).unwrap_or_default();
        let renames = find_renames(store, &files).unwrap_or_default();
        for mut file in files.iter().cloned() {
            // An edit under the old name is merged into the file under its new one.
            let moved = renames.get(&file.path).and_then(|new| files.iter().find(|file| file.path == *new));
            file.after = moved.map_or(file.after, |moved| moved.after);
            by_path.entry(file.path.clone()).or_default().push((run, file));
        }
    }
    let read = |node: Option<Node>| match node {
        Some(Node::File { id, size: ..=LARGEST, .. }) => store.get(id).ok(),
        _ => None,
    };
    let merges = |change: &Difference, other: Option<Vec<u8>>| {
        let texts = read(change.before).zip(read(change.after)).zip(other);
        texts.is_some_and(|((base, ours), theirs)| {
            merge_text(&base, &ours, &theirs).is_some_and(|(_, is_clean)| is_clean)
        })
    };
    let blob = |node: Option<Node>| node.and_then(Node::blob);
    let mut collisions = Vec::new();
    for (path, changes) in by_path {
        let current = read_current(&checkout.join(path.as_path()));
        let current_id = current.as_ref().map(|bytes| bytes.as_deref().map(hash));
        for (run, change) in &changes {
            let mut report = |with: Option<&str>, same_lines| {
                collisions.push(Collision {
                    run: run.id,
                    with: with.map(str::to_owned),
                    path: path.clone(),
                    same_lines,
                });
            };
            if current_id.is_some_and(|id| id != blob(change.before) && id != blob(change.after)) {
                report(None, !merges(change, current.clone().flatten()));
            }
            for (other, theirs) in changes.iter().filter(|(other, _)| other.id != run.id && !run.is_rival_of(other)) {
                let fits = blob(change.after) == blob(theirs.after)
                    || merges(change, read(theirs.after))
                    || merges(theirs, read(change.after));
                report(Some(other.name()), !fits);
            }
        }
    }
    collisions.sort_by_key(|collision| !collision.same_lines);
    collisions
}

/// Nothing if it cannot be judged; an inner nothing if the file is absent.
fn read_current(path: &Path) -> Option<Option<Vec<u8>>> {
    let Ok(metadata) = path.symlink_metadata() else { return Some(None) };
    let mut bytes = Vec::new();
    (metadata.is_file() && metadata.len() <= LARGEST).then(|| open_file(path).ok()?.read_to_end(&mut bytes).ok())??;
    Some(Some(bytes))
}
