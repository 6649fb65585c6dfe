//! The files that a run builds on: the checkout, with its ancestors' unaccepted changes laid over it.

use std::path::Path;

use super::base::shift;
use super::git::Git;
use super::merge::merged;
use super::pulled::has_arrived;
use super::store::Store;
use super::tree::{Lookup, Node, Scope, compare};
use crate::problem::{Problem, ProblemKind, Result};
use crate::run::{FilePath, Layer, ObjectId};
use crate::text::name_some;

/// Without those whose branch the checkout has merged: the user may have changed them since.
/// If that cannot be told, the layer stays.
pub fn unmerged(store: &Store, layers: &[Layer], git: &Git, checkout: &Path) -> Vec<Layer> {
    layers.iter().filter(|layer| !has_arrived(store, layer, git, checkout).unwrap_or(false)).cloned().collect()
}

/// The tree with the layer's changes merged into it, and the paths at which that was not possible.
pub fn overlay(store: &Store, tree: ObjectId, layer: &Layer) -> Result<(ObjectId, Vec<FilePath>)> {
    let (mut present, mut fitting, mut conflicts) = (Lookup::new(store, tree), Vec::new(), Vec::new());
    for change in compare(store, Some(layer.head.base), Some(layer.head.files), Scope::Offered)? {
        let present = present.offered(&change.path)?;
        let is_at_hand = change.after.is_none_or(|node| node.is_covered() || Node::same(present, Some(node)));
        match is_at_hand && (present.is_some_and(Node::is_folder) || merged(store, &change, present)?.is_some()) {
            true => fitting.push(change),
            false => conflicts.extend((!layer.is_delivered).then_some(change.path)),
        }
    }
    Ok((shift(store, tree, &fitting)?, conflicts))
}

pub fn upstream(store: &Store, checkout: ObjectId, layers: &[Layer]) -> Result<ObjectId> {
    layers.iter().enumerate().try_fold(checkout, |tree, (place, layer @ Layer { name, .. })| {
        let (tree, conflicts) = overlay(store, tree, layer)?;
        if conflicts.is_empty() {
            return Ok(tree);
        }
        let earlier: Vec<_> = layers[..place].iter().map(|layer| &layer.name).collect();
        let others = if earlier.is_empty() { String::new() } else { format!(" and {}", name_some(&earlier, 3)) };
        let cause = format!("{name} does not merge with your checkout{others} in {}", name_some(&conflicts, 3));
        let remedy =
            format!("`foredeck land` brings them in one by one, and has the agent of {name} resolve a conflict.");
        Err(Problem::new(cause, remedy).of_kind(ProblemKind::ParentsConflict))
    })
}
