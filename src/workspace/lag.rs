//! How far the checkout has moved on since each run's base.

use std::collections::HashMap;
use std::path::Path;
use std::time::Duration;

use super::changes::changed_files;
use super::checkpoint::Checkpoint;
use super::effort::Effort;
use super::git::Git;
use super::resting;
use super::store::Store;
use super::upstream::{overlay, unmerged};
use super::walk::{Place, ScanRules};
use crate::config::Limits;
use crate::problem::Result;
use crate::run::{Head, Lag, Run};

/// `runs` are all of the project's. Those that are up to date, or not `wanted`, are left out.
pub fn find_lags(
    store: &Store,
    git: &Git,
    limits: Limits,
    state: &Path,
    runs: &[Run],
    wanted: impl Fn(&Run) -> bool,
) -> Result<Vec<Lag>> {
    let Some(checkout) = runs.iter().find(|run| wanted(run)).map(|run| &run.assignment.project) else {
        return Ok(Vec::new());
    };
    let place = Place::Checkout { global_excludes: git.global_excludes(checkout), state: state.to_owned() };
    let rules = ScanRules {
        store,
        git,
        limits,
        base: None,
        place,
        effort: &Effort::default(),
        full_scan_after: Duration::ZERO,
        may_put_off_audit: false,
    };
    let (tree, _) = resting::scan(checkout, &rules)?;
    let measure = |head: Head, tree| {
        let files = changed_files(store, head.base, tree).map_or(0, |files| files.len());
        let commit =
            store.get_json::<Checkpoint>(head.checkpoint).ok().and_then(|it| it.base.commit).filter(|_| files > 0);
        let commits =
            commit.and_then(|commit| git.line(checkout, &["rev-list", "--count", &format!("{commit}..HEAD")]).ok());
        (files, commits.and_then(|count| count.parse().ok()).unwrap_or(0))
    };
    let (mut by_base, mut by_parents, mut overlaid) = (HashMap::new(), HashMap::new(), HashMap::new());
    let lag = |run: &Run| {
        let of_run = || unmerged(store, &run.layers(runs), git, checkout);
        let (head, layers) = (run.head?, by_parents.entry(run.assignment.after.clone()).or_insert_with(of_run));
        let (tree, conflicts) = layers.iter().try_fold((tree, 0), |(tree, earlier), layer| {
            let lay = || overlay(store, tree, layer).map(|(tree, conflicts)| (tree, conflicts.len())).ok();
            let (tree, conflicts) = (*overlaid.entry((tree, layer.head.checkpoint)).or_insert_with(lay))?;
            Some((tree, earlier + conflicts))
        })?;
        let (files, commits) = *by_base.entry((head.base, tree)).or_insert_with(|| measure(head, tree));
        let files = files.max(conflicts);
        (files > 0).then_some(Lag { run: run.id, files, commits, has_parents: !run.assignment.after.is_empty() })
    };
    Ok(runs.iter().filter(|run| wanted(run)).filter_map(lag).collect())
}
