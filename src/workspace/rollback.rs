//! Planning a rollback: the files as an earlier checkpoint has them, on the base that belongs to them now.

use super::base::{Family, accepts_since};
use super::checkpoint::{Base, Checkpoint};
use super::installations::Installation;
use super::restore::Restoration;
use super::select::graft;
use super::transaction::{Operation, Plan};
use super::tree::{Difference, Node, Scope, lookup};
use super::working_copy::Workspace;
use crate::problem::Result;
use crate::run::{CheckpointId, FilePath, Head, ObjectId, RollbackReport};

/// `now` must be a checkpoint of the files as they are.
pub fn plan_rollback(
    workspace: &mut Workspace,
    now: Head,
    target: CheckpointId,
    family: &Family,
) -> Result<(Plan, RollbackReport)> {
    let (present, target) = (workspace.load_head(now)?, workspace.store.get_json::<Checkpoint>(target)?);
    let Restoration { differences, skipped } =
        Restoration::plan(&workspace.store, now.files, target.tree, Scope::Everything)?;
    let mut not_covered = [skipped.clone(), present.not_covered.clone()].concat();
    // A virtualenv ignores itself from within, so its folders would be named one by one.
    for path in &mut not_covered {
        let is_installation = |folder: &FilePath| Installation::at(&workspace.top.join(folder.as_path())).is_some();
        let installation = path.parents().next_back().filter(is_installation);
        if let Some(folder) = installation {
            *path = folder;
        }
    }
    not_covered.retain(|path| !is_bytecode(path));
    not_covered.sort();
    not_covered.dedup();
    let report = RollbackReport {
        changes: workspace.effects_of(&differences).into_iter().filter(|it| !is_bytecode(&it.path)).collect(),
        not_covered,
        accepts_kept: accepts_since(&workspace.store, &target.base, family)?,
        ..RollbackReport::default()
    };
    let base = workspace.restored_base(&target, family)?;
    let tree = with_skipped_files(workspace, now, (target.tree, base.tree), &skipped)?;
    // Who wrote the ignored files, and what was set aside, stays true whatever is restored.
    let next = Checkpoint { base: Base { tree, ..base }, ..present.clone() };
    let mut plan = Plan::for_workspace(Operation::Rollback, differences, next)?;
    (plan.intent.git_head, plan.git_head) = (Some(present.head), Some(target.head));
    Ok((plan, report))
}

/// Not worth a line in the report: Python checks it against its source, and every test run rewrites it.
fn is_bytecode(path: &FilePath) -> bool {
    path.as_path().iter().any(|name| name == "__pycache__")
}

/// A file too large to roll back stays as it is, which must not read as a change by the run. Gives the base for that.
fn with_skipped_files(
    workspace: &Workspace,
    now: Head,
    (files, base): (ObjectId, ObjectId),
    skipped: &[FilePath],
) -> Result<ObjectId> {
    let mut kept = Vec::new();
    for path in skipped {
        let [then, then_base, present, present_base] =
            [files, base, now.files, now.base].map(|tree| lookup(&workspace.store, tree, path));
        let (then, then_base, present) = (then?, then_base?, present?);
        if [then, present].into_iter().flatten().all(|node| node.blob().is_some()) {
            let was_untouched = then.is_some() && Node::same(then, then_base);
            kept.push(Difference {
                path: path.clone(),
                before: then_base,
                after: if was_untouched { present } else { present_base? },
            });
        }
    }
    graft(&workspace.store, base, &kept)
}
