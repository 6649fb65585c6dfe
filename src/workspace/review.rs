//! A run's changes as a reviewer sees them: renames paired up, and each hunk traced to its steps.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use similar::DiffTag;

use super::changes::{changed_files, with_content};
use super::checkpoint::Checkpoint;
use super::history::{History, Span};
use super::tree::{Difference, Node, lookup};
use crate::lines::{self, Comparison};
use crate::problem::Result;
use crate::run::{Attribution, CheckpointId, FileChange, FilePath, ReviewFile, Step};

/// Beyond this many candidate pairs, only files with equal content are taken for renames.
const MOST_RENAME_PAIRS: usize = 2500;

impl History {
    /// With `only_new`, a file that was viewed is compared with the version that was.
    pub fn review(
        &self,
        span: Span,
        viewed: &BTreeMap<String, CheckpointId>,
        only_new: bool,
        steps: &[Step],
    ) -> Result<Vec<ReviewFile>> {
        let (mut files, mut unchanged) = (Vec::new(), BTreeSet::new());
        for mut file in self.files(span)? {
            if let Some(&checkpoint) = viewed.get(&file.path.to_string()) {
                let seen = lookup(&self.store, self.store.get_json::<Checkpoint>(checkpoint)?.tree, &file.path)?;
                let seen = seen.filter(|node| node.blob().is_some());
                unchanged.extend(Node::same(seen, file.after).then(|| file.path.clone()));
                file.before = if only_new { seen } else { file.before };
            }
            files.extend((!only_new || !unchanged.contains(&file.path)).then_some(file));
        }
        let mut files = pair_renames(with_content(&self.store, &files)?);
        let edits = self.edits_by_file(steps);
        for file in &mut files {
            file.viewed = unchanged.contains(&file.change.path);
            self.attribute(file, edits.get(&file.change.path).map_or(&[], Vec::as_slice));
        }
        Ok(files)
    }

    /// A step whose checkpoint is damaged is left out.
    fn edits_by_file(&self, steps: &[Step]) -> HashMap<FilePath, Vec<(Attribution, Difference)>> {
        let mut edits: HashMap<_, Vec<_>> = HashMap::new();
        let tree = |id| self.store.get_json::<Checkpoint>(id).ok().map(|checkpoint| checkpoint.tree);
        for step in steps {
            let files = || changed_files(&self.store, tree(step.change?.before)?, tree(step.checkpoint?)?).ok();
            for file in files().unwrap_or_default() {
                let author = Attribution { step: step.number, permission: step.permission.clone() };
                edits.entry(file.path.clone()).or_default().push((author, file));
            }
        }
        edits
    }

    /// Added lines are followed through each edit. A removed line is credited to the last edit that removed its text.
    fn attribute(&self, file: &mut ReviewFile, edits: &[(Attribution, Difference)]) {
        let Some(((before, after), (_, first))) = file.change.texts().zip(edits.first()) else { return };
        if let [(author, _)] = edits {
            return file.hunks.iter_mut().for_each(|hunk| hunk.authors = vec![author.clone()]);
        }
        let read =
            |node: Option<Node>| node.and_then(Node::blob).and_then(|id| self.store.get(id).ok()).unwrap_or_default();
        let mut text = read(first.before);
        let mut added_by = vec![None; lines::split(&text).len()];
        let mut removed_by: HashMap<Vec<u8>, usize> = HashMap::new();
        let versions = edits.iter().enumerate().map(|(index, (_, edit))| (Some(index), read(edit.after)));
        for (edit, next) in versions.chain([(None, after.to_vec())]) {
            let comparison = Comparison::new(&text, &next);
            let mut following = vec![edit; comparison.new.len()];
            for operation in &comparison.operations {
                match edit {
                    _ if operation.tag() == DiffTag::Equal => {
                        following[operation.new_range()].copy_from_slice(&added_by[operation.old_range()])
                    }
                    Some(edit) => removed_by
                        .extend(comparison.old[operation.old_range()].iter().map(|line| (line.to_vec(), edit))),
                    None => {}
                }
            }
            (added_by, text) = (following, next);
        }
        let old = lines::split(before);
        for hunk in &mut file.hunks {
            let mut authors: BTreeSet<usize> = added_by[hunk.new.clone()].iter().flatten().copied().collect();
            let longest = old[hunk.old.clone()]
                .iter()
                .filter(|line| removed_by.contains_key(**line))
                .max_by_key(|line| line.len());
            if hunk.old.len() > hunk.new.len() || authors.is_empty() {
                authors.extend(longest.map(|line| removed_by[*line]));
            }
            hunk.authors = authors.into_iter().map(|index| edits[index].0.clone()).collect();
        }
    }
}

fn pair_renames(changes: Vec<FileChange>) -> Vec<ReviewFile> {
    let (mut deleted, others): (Vec<_>, Vec<_>) = changes.into_iter().partition(|change| change.after.is_none());
    let may_compare =
        deleted.len() * others.iter().filter(|change| change.before.is_none()).count() <= MOST_RENAME_PAIRS;
    let mut files = Vec::new();
    for mut change in others {
        let new = change.after.as_ref().filter(|new| change.before.is_none() && new.size > 0);
        let same =
            new.and_then(|new| deleted.iter().position(|old| old.before.as_ref().is_some_and(|old| old.id == new.id)));
        let similar = || deleted.iter().position(|old| new.is_some() && may_compare && are_alike(old, &change));
        let old = same.or_else(similar).map(|index| deleted.remove(index));
        let renamed_from = old.map(|old| {
            change.before = old.before;
            old.path
        });
        files.push(ReviewFile { renamed_from, ..ReviewFile::new(change) });
    }
    files.extend(deleted.into_iter().map(ReviewFile::new));
    files.sort_by(|one, other| one.change.path.cmp(&other.change.path));
    files
}

/// More than half of the lines are shared.
fn are_alike(deleted: &FileChange, created: &FileChange) -> bool {
    let Some(((old, _), (_, new))) = deleted.texts().zip(created.texts()) else { return false };
    let (old, new): (BTreeSet<_>, BTreeSet<_>) =
        (lines::split(old).into_iter().collect(), lines::split(new).into_iter().collect());
    old.intersection(&new).count() * 2 > old.len().max(new.len())
}
