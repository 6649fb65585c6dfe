//! Finding files that two runs, or a run and the checkout, have both changed.

use std::collections::{BTreeMap, HashMap};
use std::io::Read;
use std::ops::RangeInclusive;
use std::path::Path;

use super::changes::changed_files;
use super::merge::merge_text;
use super::renames::find_renames;
use super::status::open_file;
use super::store::{Store, hash};
use super::tree::{Difference, Node};
use crate::run::{Collision, CollisionScope, FilePath, ObjectId, Run, RunId};

/// Larger files are not read, and are taken to collide only between runs.
const LARGEST: u64 = 4 << 20;
/// For a sample: how many others a change is merged with, and how many collisions of each kind a run gets.
/// The others in a sample are those whose changes lie nearest in the file.
const SAMPLE: usize = 8;

/// One run's change to one file.
struct Change<'a> {
    run: &'a Run,
    file: Difference,
    /// From the first line that it touches to the last, as the file was before.
    lines: RangeInclusive<usize>,
}

impl Change<'_> {
    fn after(&self) -> Option<ObjectId> {
        self.file.after.and_then(Node::blob)
    }

    fn is_near(&self, other: &Self) -> bool {
        self.lines.start() <= other.lines.end() && other.lines.start() <= self.lines.end()
    }

    fn merges_with(&self, store: &Store, other: Option<Vec<u8>>) -> bool {
        let texts = read(store, self.file.before).zip(read(store, self.file.after)).zip(other);
        texts.is_some_and(|((base, ours), theirs)| {
            merge_text(&base, &ours, &theirs).is_some_and(|(_, is_clean)| is_clean)
        })
    }

    fn fits(&self, store: &Store, other: &Self) -> bool {
        self.after() == other.after()
            || self.merges_with(store, read(store, other.file.after))
            || other.merges_with(store, read(store, self.file.after))
    }
}

fn read(store: &Store, node: Option<Node>) -> Option<Vec<u8>> {
    match node {
        Some(Node::File { id, size: ..=LARGEST, .. }) => store.get(id).ok(),
        _ => None,
    }
}

fn lines_touched(store: &Store, file: &Difference) -> RangeInclusive<usize> {
    let Some((before, after)) = read(store, file.before).zip(read(store, file.after)) else { return 0..=usize::MAX };
    let start = before.iter().zip(&after).take_while(|(one, other)| one == other).count();
    let end =
        before[start..].iter().rev().zip(after[start..].iter().rev()).take_while(|(one, other)| one == other).count();
    let line_at = |offset: usize| before[..offset].iter().filter(|&&byte| byte == b'\n').count();
    // Changes to neighbouring lines conflict too.
    line_at(start)..=line_at(before.len() - end) + 1
}

fn changes_by_path<'a>(store: &Store, runs: &'a [Run], scope: CollisionScope) -> BTreeMap<FilePath, Vec<Change<'a>>> {
    let mut by_path: BTreeMap<_, Vec<Change<'_>>> = BTreeMap::new();
    for (run, head) in runs.iter().filter_map(|run| Some((run, run.head?))) {
        let files = changed_files(store, head.base, head.files).unwrap_or_default();
        let renames = find_renames(store, &files).unwrap_or_default();
        for mut file in files.iter().cloned() {
            // An edit under the old name is merged into the file under its new one.
            let moved = renames.get(&file.path).and_then(|new| files.iter().find(|file| file.path == *new));
            file.after = moved.map_or(file.after, |moved| moved.after);
            by_path.entry(file.path.clone()).or_default().push(Change { run, file, lines: 0..=usize::MAX });
        }
    }
    let crowded = by_path.values_mut().filter(|changes| scope == CollisionScope::Sample && changes.len() > SAMPLE);
    crowded.flatten().for_each(|change| change.lines = lines_touched(store, &change.file));
    by_path
}

/// `are_related` says which pairs of runs cannot collide, since one builds on the other.
pub fn find_collisions(
    store: &Store,
    checkout: &Path,
    runs: &[Run],
    scope: CollisionScope,
    are_related: impl Fn(RunId, RunId) -> bool,
) -> Vec<Collision> {
    let most = if scope == CollisionScope::Sample { SAMPLE } else { usize::MAX };
    let (mut collisions, mut counts) = (Vec::new(), HashMap::<(RunId, bool), usize>::new());
    for (path, changes) in changes_by_path(store, runs, scope) {
        let current = read_current(&checkout.join(path.as_path()));
        let current_id = current.as_ref().map(|bytes| bytes.as_deref().map(hash));
        for change in changes.iter().filter(|change| scope.covers(change.run.id)) {
            let (run, before) = (change.run, change.file.before.and_then(Node::blob));
            let mut report = |with: Option<&str>, same_lines| {
                collisions.push(Collision {
                    run: run.id,
                    with: with.map(str::to_owned),
                    path: path.clone(),
                    same_lines,
                    has_parents: with.is_none() && !run.assignment.after.is_empty(),
                });
            };
            // A child's base differs from the checkout by what its parents have changed.
            let is_parents_base = |id| {
                changes.iter().any(|it| it.file.before.and_then(Node::blob) == id && are_related(run.id, it.run.id))
            };
            if current_id.is_some_and(|id| id != before && id != change.after() && !is_parents_base(id)) {
                report(None, !change.merges_with(store, current.clone().flatten()));
            }
            let can_collide = |other: &&Change<'_>| {
                other.run.id != run.id && !run.is_rival_of(other.run) && !are_related(run.id, other.run.id)
            };
            let [near, far] =
                [true, false].map(|wanted| changes.iter().filter(move |other| change.is_near(other) == wanted));
            for other in near.chain(far).filter(can_collide).take(most) {
                if counts.get(&(run.id, true)) == Some(&most) {
                    break;
                }
                let same_lines = !change.fits(store, other);
                let count = counts.entry((run.id, same_lines)).or_default();
                if *count < most {
                    *count += 1;
                    report(Some(other.run.name()), same_lines);
                }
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
