//! Working out what to write, so that a folder is as a checkpoint has it.

use std::collections::BTreeSet;

use super::store::Store;
use super::tree::{Difference, Node, Scope, compare};
use crate::problem::Result;
use crate::run::{FilePath, ObjectId};

pub struct Restoration {
    pub differences: Vec<Difference>,
    /// Paths that differ but stay as they are, because one side of them was not saved.
    pub skipped: Vec<FilePath>,
}

impl Restoration {
    /// A path is changed only if what it holds now is saved, and what it held then is known.
    pub fn plan(store: &Store, now: ObjectId, target: ObjectId, scope: Scope) -> Result<Self> {
        let mut differences = compare(store, Some(now), Some(target), scope)?;
        let uncovered = |difference: &Difference| {
            [difference.before, difference.after].into_iter().flatten().any(|node| !node.is_covered())
        };
        let skipped: BTreeSet<_> = differences
            .iter()
            .filter(|difference| uncovered(difference))
            .map(|difference| difference.path.clone())
            .collect();
        // A folder that holds something unsaved cannot go, nor can a file take its place.
        let must_stay: BTreeSet<_> = differences
            .iter()
            .filter(|difference| difference.before.is_some() && skipped.contains(&difference.path))
            .flat_map(|difference| difference.path.parents())
            .collect();
        let mut displaced = Vec::new();
        differences.retain(|difference| {
            let blocked = must_stay.contains(&difference.path) && !difference.after.is_some_and(Node::is_folder);
            if blocked && difference.after.is_some() {
                displaced.push(difference.path.clone());
            }
            !blocked
                && !skipped.contains(&difference.path)
                && !difference.path.parents().any(|parent| skipped.contains(&parent))
        });
        Ok(Self { differences, skipped: skipped.into_iter().chain(displaced).collect() })
    }

    /// Only the `.gitignore` files, and the folders that they need.
    pub fn of_ignore_files(mut self) -> Self {
        let is_rules = |difference: &Difference| {
            difference.path.as_path().ends_with(".gitignore") && difference.of_files().as_ref() == Some(difference)
        };
        let needed: BTreeSet<_> =
            self.differences.iter().filter(|it| is_rules(it)).flat_map(|it| it.path.parents()).collect();
        self.differences
            .retain(|it| is_rules(it) || (needed.contains(&it.path) && it.after.is_some_and(Node::is_folder)));
        self
    }
}
