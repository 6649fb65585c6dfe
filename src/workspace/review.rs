//! A run's changes as a reviewer sees them: renames paired up, and each hunk traced to its steps.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use similar::DiffTag;

use super::changes::{changed_files, with_content};
use super::checkpoint::Checkpoint;
use super::history::{History, Span};
use super::renames::pair_renames;
use super::tree::{Difference, Node, lookup};
use crate::lines::{self, Comparison};
use crate::problem::Result;
use crate::run::{Attribution, CheckpointId, Content, FileChange, FilePath, ReviewFile, Step};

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
        let files = pair_renames(with_content(&self.store, &files)?).into_iter();
        let mut files: Vec<_> =
            files.map(|(change, renamed_from)| ReviewFile { renamed_from, ..self.readable(change) }).collect();
        let edits = self.edits_by_file(steps);
        for file in &mut files {
            file.viewed = unchanged.contains(&file.change.path);
            self.attribute(file, edits.get(&file.change.path).map_or(&[], Vec::as_slice));
        }
        Ok(files)
    }

    /// Some of the files, each by itself: without renames, authors or marks.
    pub fn review_only(&self, span: Span, is_wanted: impl Fn(&FilePath) -> bool) -> Result<Vec<ReviewFile>> {
        let files: Vec<_> = self.files(span)?.into_iter().filter(|file| is_wanted(&file.path)).collect();
        Ok(with_content(&self.store, &files)?.into_iter().map(|change| self.readable(change)).collect())
    }

    /// UTF-16 is full of zero bytes, and so passes for binary.
    fn readable(&self, mut change: FileChange) -> ReviewFile {
        let mut shown_as = None;
        for version in [&mut change.before, &mut change.after].into_iter().flatten() {
            let bytes =
                version.id.filter(|_| version.content == Content::Binary).and_then(|id| self.store.get(id).ok());
            let Some(bytes) = bytes.filter(|bytes| encoding_rs::Encoding::for_bom(bytes).is_some()) else { continue };
            let decoded = crate::encoding::decode(&bytes);
            if !lines::is_binary(decoded.text.as_bytes()) {
                shown_as = Some(format!("read as {}", decoded.encoding.name()));
                version.content = Content::Text((*decoded.text).into());
            }
        }
        ReviewFile { shown_as, ..ReviewFile::new(change) }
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
        if edits.len() == 1 || file.shown_as.is_some() {
            let authors: Vec<_> = edits.iter().map(|(author, _)| author.clone()).collect();
            return file.hunks.iter_mut().for_each(|hunk| hunk.authors.clone_from(&authors));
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
