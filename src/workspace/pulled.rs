//! Changes that a run has put on a branch, and that have since reached the checkout by git.
//!
//! While the run's files hold such a change, accepting it again does no harm. Once the agent takes it back, the base
//! must hold it, or its removal would be no change at all. The user may leave that branch again, so this is worked out
//! anew whenever the base is settled.

use std::path::Path;

use super::checkpoint::{Base, Receipt};
use super::git::Git;
use super::merge::{inspect, merged};
use super::select::graft;
use super::store::Store;
use super::tree::{Difference, Lookup, Node};
use crate::problem::{ProblemKind, Result};
use crate::run::{ObjectId, Run};

/// Takes them out of the base. One that an accept has built on stays.
pub fn withdraw(store: &Store, base: &mut Base) -> Result<()> {
    let (mut present, mut reversed) = (Lookup::new(store, base.tree), Vec::new());
    for change in std::mem::take(&mut base.pulled) {
        match Node::same(present.offered(&change.path)?, change.after) {
            true => reversed.push(change.reversed()),
            false => base.pulled.push(change),
        }
    }
    base.tree = graft(store, base.tree, &reversed)?;
    Ok(())
}

/// Puts into the base those that the checkout has, for the files that the run has changed again. `files` are the run's.
pub fn apply(store: &Store, base: &mut Base, files: ObjectId, run: &Run, (git, checkout): (&Git, &Path)) -> Result<()> {
    let (mut in_base, mut in_files) = (Lookup::new(store, base.tree), Lookup::new(store, files));
    let mut found: Vec<Difference> = Vec::new();
    for (commit, receipt) in run.branch_receipts().rev() {
        let receipt: Receipt = match store.get_json(receipt) {
            // Another machine's store may lack it.
            Err(problem) if problem.is(ProblemKind::Damaged) => continue,
            receipt => receipt?,
        };
        // As after any accept, a rollback does not ask for the changes to be taken out of the checkout.
        if receipt.step.is_some_and(|step| run.is_rolled_back(step)) {
            continue;
        }
        for change in receipt.accepted {
            let (path, before) = (&change.path, in_base.offered(&change.path)?);
            let is_settled = found.iter().chain(&base.pulled).any(|known| known.path == *path);
            if is_settled || Node::same(in_files.offered(path)?, change.after) || before.is_some_and(Node::is_folder) {
                continue;
            }
            let Some(after) = merged(store, &change, before)?.filter(|&after| !Node::same(before, after)) else {
                continue;
            };
            let in_checkout = inspect(store, &checkout.join(path.as_path()))?;
            let is_there = match merged(store, &change, in_checkout)? {
                Some(whole) => whole.and_then(Node::blob) == in_checkout.and_then(Node::blob),
                // The same lines were changed again, by a hook or by hand.
                None => change.before.is_none() || git.is_ancestor(checkout, commit, "HEAD"),
            };
            found.extend(is_there.then(|| Difference { path: path.clone(), before, after }));
        }
    }
    base.tree = graft(store, base.tree, &found)?;
    base.pulled.extend(found);
    Ok(())
}
