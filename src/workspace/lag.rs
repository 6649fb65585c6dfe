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
use super::walk::{Place, ScanRules};
use crate::config::Limits;
use crate::problem::Result;
use crate::run::{Head, Lag, Run};

/// Runs that are up to date are left out.
pub fn find_lags(store: &Store, git: &Git, limits: Limits, state: &Path, runs: &[Run]) -> Result<Vec<Lag>> {
    let Some(checkout) = runs.first().map(|run| &run.assignment.project) else { return Ok(Vec::new()) };
    let place = Place::Checkout { global_excludes: git.global_excludes(checkout), state: state.to_owned() };
    let rules = ScanRules {
        store,
        git,
        limits,
        base: None,
        place,
        effort: &Effort::default(),
        full_scan_after: Duration::ZERO,
    };
    let (tree, _) = resting::scan(checkout, &rules)?;
    let measure = |head: Head| {
        let files = changed_files(store, head.base, tree).map_or(0, |files| files.len());
        let commit =
            store.get_json::<Checkpoint>(head.checkpoint).ok().and_then(|it| it.base.commit).filter(|_| files > 0);
        let commits =
            commit.and_then(|commit| git.line(checkout, &["rev-list", "--count", &format!("{commit}..HEAD")]).ok());
        (files, commits.and_then(|count| count.parse().ok()).unwrap_or(0))
    };
    let mut by_base = HashMap::new();
    let lag = |run: &Run| {
        let head = run.head?;
        let (files, commits) = *by_base.entry(head.base).or_insert_with(|| measure(head));
        (files > 0).then_some(Lag { run: run.id, files, commits })
    };
    Ok(runs.iter().filter_map(lag).collect())
}
