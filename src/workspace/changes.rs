//! Differences between trees, in the forms that people read.

use std::collections::HashMap;

use super::store::Store;
use super::tree::{Difference, Found, Node, Scope, TreePair, compare, compare_folder};
use crate::lines::{Comparison, is_binary};
use crate::problem::Result;
use crate::run::{Bytes, ChangeSize, Content, EffectKind, FileChange, FileEffect, FilePath, FileVersion, ObjectId};

/// Larger files are neither counted nor shown line by line.
const LARGEST_TEXT: u64 = 16 << 20;
/// How much text one reply carries; files beyond it are listed without their content.
const TEXT_PER_REPLY: u64 = 64 << 20;
const REMEMBERED_FILES: usize = 20_000;
const REMEMBERED_FOLDERS: usize = 1024;

/// The files that a user would review, without folders.
pub fn changed_files(store: &Store, before: ObjectId, after: ObjectId) -> Result<Vec<Difference>> {
    Ok(compare(store, Some(before), Some(after), Scope::Offered)?.iter().filter_map(Difference::of_files).collect())
}

fn version(store: &Store, node: Option<Node>, budget: &mut u64) -> Result<Option<FileVersion>> {
    Ok(match node {
        Some(Node::File { mode, id, size, saved }) => {
            let content = if saved && size <= LARGEST_TEXT.min(*budget) {
                let bytes = store.get(id)?;
                if is_binary(&bytes) {
                    Content::Binary
                } else {
                    *budget -= size;
                    Content::Text(Bytes(bytes))
                }
            } else {
                Content::TooLarge
            };
            Some(FileVersion { mode: Some(mode), id: Some(id), size, content })
        }
        Some(Node::Link { id }) => {
            let target = store.get(id)?;
            Some(FileVersion {
                mode: None,
                id: Some(id),
                size: target.len() as u64,
                content: Content::Link(Bytes(target)),
            })
        }
        _ => None,
    })
}

pub fn with_content(store: &Store, files: &[Difference]) -> Result<Vec<FileChange>> {
    let mut budget = TEXT_PER_REPLY;
    let change = |file: &Difference| {
        let (before, after) = (version(store, file.before, &mut budget)?, version(store, file.after, &mut budget)?);
        Ok(FileChange { path: file.path.clone(), before, after })
    };
    files.iter().map(change).collect()
}

/// Counts changed lines, and remembers the counts: most of a run's files are as at the last step.
#[derive(Default)]
pub struct LineCounter {
    /// By content, and by whether that is saved: the lines of an unsaved file are not counted.
    files: HashMap<[Option<(ObjectId, bool)>; 2], Counts>,
    folders: HashMap<TreePair, ChangeSize>,
    /// How many folders differed when they were last all compared.
    folders_needed: usize,
}

impl LineCounter {
    /// The size of all that a user would review. Only folders that have changed since the last call are read.
    pub fn size(&mut self, store: &Store, before: ObjectId, after: ObjectId) -> Result<ChangeSize> {
        if self.folders.len() > REMEMBERED_FOLDERS + self.folders_needed * 4 {
            self.folders.clear();
        }
        let is_first = self.folders.is_empty();
        let size = self.size_below(store, &FilePath::default(), (Some(before), Some(after)))?;
        if is_first {
            self.folders_needed = self.folders.len();
        }
        Ok(size)
    }

    fn size_below(&mut self, store: &Store, folder: &FilePath, ids: TreePair) -> Result<ChangeSize> {
        if let Some(&size) = self.folders.get(&ids) {
            return Ok(size);
        }
        let (mut files, mut sizes) = (Vec::new(), Vec::new());
        compare_folder(store, folder, ids, Scope::Offered, |found| {
            match found {
                Found::Difference(difference) => files.extend(difference.of_files()),
                Found::Folder(path, ids) => sizes.push(self.size_below(store, &path, ids)?),
            }
            Ok(())
        })?;
        let size = sizes.iter().fold(ChangeSize::of(&self.effects(store, &files)), |sum, size| ChangeSize {
            files: sum.files + size.files,
            added: sum.added + size.added,
            removed: sum.removed + size.removed,
        });
        self.folders.insert(ids, size);
        Ok(size)
    }

    pub fn effects(&mut self, store: &Store, files: &[Difference]) -> Vec<FileEffect> {
        if self.files.len() > REMEMBERED_FILES.max(files.len() * 2) {
            self.files.clear();
        }
        let effect = |file: &Difference| {
            let key =
                [file.before, file.after].map(|node| node.and_then(|node| Some((node.blob()?, node.is_covered()))));
            // A damaged old object costs its counts, not the new checkpoint.
            let Counts { added, removed, function } =
                self.files.entry(key).or_insert_with(|| count_lines(store, file).unwrap_or_default()).clone();
            let kind = match (file.before, file.after) {
                (None, _) => EffectKind::Created,
                (_, None) => EffectKind::Deleted,
                _ => EffectKind::Changed,
            };
            FileEffect {
                path: file.path.clone(),
                kind,
                saved: file.after.is_none_or(Node::is_covered),
                function,
                added,
                removed,
            }
        };
        files.iter().map(effect).collect()
    }
}

#[derive(Clone, Default)]
struct Counts {
    added: usize,
    removed: usize,
    function: Option<String>,
}

fn count_lines(store: &Store, file: &Difference) -> Option<Counts> {
    let change = with_content(store, std::slice::from_ref(file)).ok()?.pop()?;
    let (before, after) = change.texts()?;
    let comparison = Comparison::new(before, after);
    let (added, removed) = comparison.counts();
    let function = || {
        let (text, path) = (std::str::from_utf8(after).ok().filter(|_| !before.is_empty())?, file.path.to_string());
        let mut changed = comparison
            .operations
            .iter()
            .filter(|operation| operation.tag() != similar::DiffTag::Equal)
            .map(|operation| operation.new_range());
        let first = changed.next()?;
        let last = changed.next_back().unwrap_or(first.clone());
        let [first, last] = [first.start + usize::from(!first.is_empty()), last.end]
            .map(|line| crate::narrate::enclosing_function(&path, text, line.max(1)));
        first.filter(|first| Some(first) == last.as_ref())
    };
    Some(Counts { added, removed, function: function() })
}
