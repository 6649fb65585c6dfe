//! Which of several runs is the best, and in what order they land.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{Collision, Ending, Review, Run, RunId, Severity, State, Timestamp};

/// The reviews that are at hand. A run without one ranks as if nothing had been found.
pub type Reviews<'a> = BTreeMap<RunId, &'a Review>;

/// A run and its alternatives, oldest first.
pub fn rivals<'a>(run: &Run, runs: impl IntoIterator<Item = &'a Run>) -> Vec<&'a Run> {
    runs.into_iter().filter(|other| run.is_rival_of(other) && other.phase != State::Discarded).collect()
}

/// The best first. Honest progress comes before any that findings put in doubt, and that before none at all.
pub fn rank(runs: &mut [&Run], reviews: &Reviews<'_>) {
    runs.sort_by_key(|run| {
        let (progress, size, blank) = (run.progress(), run.unaccepted(), Review::default());
        let review = reviews.get(&run.id).copied().unwrap_or(&blank);
        let has_gained = progress.gained.is_some_and(|gained| gained > 0);
        let standing = (run.has_given_up(), !has_gained, size.files == 0, review.undermines_verdict());
        let findings = [Severity::High, Severity::Medium].map(|severity| review.with(severity));
        let evidence = review.proven.map_or(0, |proven| proven.new_tests.min(1) + proven.tested_files.min(1));
        (standing, Reverse(progress.verified), findings, Reverse(evidence), size.added + size.removed)
    });
}

/// The ready runs that have changes, in the order in which they are least likely to hold each other up:
/// few collisions first, then the oldest. Of alternatives, only the best is among them.
pub fn landing_order<'a>(runs: &'a [Run], collisions: &[Collision], reviews: &Reviews<'_>) -> Vec<&'a Run> {
    let ready = || {
        runs.iter().filter(|run| {
            run.state() == State::Ready && (run.has_work() || run.assignment.is_group) && !run.has_given_up()
        })
    };
    let is_settled = |run: &Run| runs.iter().any(|other| other.phase == State::Accepted && run.is_rival_of(other));
    let is_best = |run: &&Run| {
        let mut rivals = rivals(run, ready());
        rank(&mut rivals, reviews);
        !is_settled(run) && rivals.first().is_some_and(|best| best.id == run.id)
    };
    let mut order: Vec<_> = ready().filter(is_best).collect();
    let mut conflicts = BTreeMap::<RunId, usize>::new();
    collisions.iter().filter(|it| it.same_lines).for_each(|it| *conflicts.entry(it.run).or_default() += 1);
    order.sort_by_key(|run| (conflicts.get(&run.id).copied(), run.id));
    order
}

/// The ready runs that a suggested queue has passed over, each with the alternative that is in it or was accepted.
pub fn passed_over<'a>(runs: &[&'a Run], queue: &[LandResult]) -> Vec<(&'a Run, &'a Run)> {
    let queued: BTreeSet<_> = queue.iter().map(|result| result.name.as_str()).collect();
    let is_chosen = |run: &Run| run.phase == State::Accepted || queued.contains(run.name());
    let others = runs.iter().filter(|run| run.state() == State::Ready && run.has_work() && !is_chosen(run));
    others.filter_map(|&run| Some((run, *runs.iter().find(|it| run.is_rival_of(it) && is_chosen(it))?))).collect()
}

/// What the accept queue did with one run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LandResult {
    pub name: String,
    #[serde(rename = "fate")]
    pub status: LandStatus,
    pub summary: String,
    /// Why the queue does not take it unless it is named.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub left_out: Option<Ending>,
    /// It is not in the suggested queue, since it could not land yet.
    #[serde(default, skip_serializing_if = "super::is_default")]
    pub is_blocked: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LandStatus {
    Landed,
    Held,
    /// The queue stopped before it.
    Untried,
}

impl LandStatus {
    pub fn mark(self) -> char {
        match self {
            Self::Landed => '✓',
            Self::Held => '✗',
            Self::Untried => '·',
        }
    }
}

/// A table with a header row.
pub fn comparison(runs: &[&Run], reviews: &Reviews<'_>, now: Timestamp) -> Vec<Vec<String>> {
    let row = |run: &&Run| {
        let review = reviews.get(&run.id);
        let findings = review.map(|review| match (review.tally(), review.not_checked.len()) {
            (Some(tally), _) => tally,
            (None, 0) => "none".to_owned(),
            (None, gaps) => format!("{gaps} not checked"),
        });
        vec![
            run.name().to_owned(),
            run.assignment.agent.clone(),
            if run.has_given_up() { "gave up".to_owned() } else { run.state().to_string() },
            run.progress().label().unwrap_or_else(|| "no goal".to_owned()),
            findings.unwrap_or_else(|| "not checked".to_owned()),
            review.and_then(|review| review.proven?.label()).unwrap_or_else(|| "none".to_owned()),
            run.unaccepted().to_string(),
            run.usage.cost.map_or("unknown".to_owned(), |cost| format!("${cost:.2}")),
            crate::text::duration(run.worked_by(now)),
        ]
    };
    let header = ["NAME", "AGENT", "STATE", "PROGRESS", "FINDINGS", "EVIDENCE", "CHANGES", "COST", "TIME"];
    std::iter::once(header.map(str::to_owned).to_vec()).chain(runs.iter().map(row)).collect()
}
