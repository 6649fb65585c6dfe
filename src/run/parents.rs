//! Runs that start on the files of other runs, their parents.
//!
//! A child's *upstream* is the checkout with the unaccepted changes of its ancestors laid over it. That is what the
//! child starts from and syncs with, so its own changes never include theirs.

use std::collections::BTreeSet;

use super::{Head, ObjectId, Run, State};
use crate::problem::{Problem, ProblemKind};
use crate::text::{name_some, one_line};

/// No name holds a comma, a semicolon or a space, so any of them separates two.
pub fn split_names(text: &str) -> Vec<String> {
    let names = text.split(|next: char| next.is_whitespace() || ",;".contains(next));
    names.filter(|name| !name.is_empty()).map(str::to_owned).collect()
}

/// An ancestor's unaccepted changes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layer {
    pub name: String,
    pub head: Head,
    /// They are on a branch, and may have reached the checkout by git. So they give way where they conflict.
    pub is_delivered: bool,
    /// The commit on that branch.
    pub commit: Option<String>,
    /// The commit and the receipt of each of its accepts onto a branch.
    pub receipts: Vec<(String, ObjectId)>,
}

/// Why a queued run cannot start yet.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Delay {
    /// These move on by themselves, or with an approval.
    Waiting(Vec<String>),
    Held(Problem),
}

impl Delay {
    pub fn of<'a>(parents: impl IntoIterator<Item = &'a Run>) -> Option<Self> {
        let unfinished: Vec<_> = parents.into_iter().filter(|parent| !parent.can_be_built_on()).collect();
        let waiting = || Self::Waiting(unfinished.iter().map(|parent| parent.name().to_owned()).collect());
        let held = unfinished.iter().find_map(|parent| parent.hold_on_children());
        (!unfinished.is_empty()).then(|| held.map_or_else(waiting, Self::Held))
    }

    pub fn cause(&self) -> String {
        match self {
            Self::Waiting(names) => format!("Waiting for {}", name_some(names, 3)),
            Self::Held(problem) => problem.cause.clone(),
        }
    }
}

impl Run {
    /// It is queued, and stays so until somebody mends what its problem names.
    pub fn is_held(&self) -> bool {
        self.phase == State::Queued && self.problem.is_some()
    }

    /// No other run shows this cause, so this one has to call the user.
    pub fn has_conflicting_parents(&self) -> bool {
        self.problem.as_ref().is_some_and(|problem| problem.is(ProblemKind::ParentsConflict))
    }

    /// What has stopped it.
    pub fn failure(&self) -> Option<&Problem> {
        self.problem.as_ref().filter(|_| !self.is_held())
    }

    /// "← api, web", or "× 20" for a group.
    pub fn chain_label(&self) -> Option<String> {
        match &self.assignment.after[..] {
            [] => None,
            shards if self.assignment.is_group => Some(format!("× {}", shards.len())),
            [first, rest @ ..] if rest.len() > 1 => Some(format!("← {first} +{}", rest.len())),
            parents => Some(format!("← {}", parents.join(", "))),
        }
    }

    /// Whether it is held and stays so until the user acts. `runs` are its project's.
    pub fn is_stuck(&self, runs: &[Self]) -> bool {
        let has_work_ahead =
            || self.shards(runs).iter().any(|shard| shard.state().is_active()) || self.next_handover(runs).is_some();
        // Its own problem may be a moment behind a parent that has just been mended.
        let is_cause_gone = || match Delay::of(self.ancestors(runs)) {
            Some(Delay::Held(_)) => false,
            Some(Delay::Waiting(_)) => true,
            None => !self.has_conflicting_parents(),
        };
        self.is_held() && self.awaits_parents() && !is_cause_gone() && !(self.assignment.is_group && has_work_ahead())
    }

    pub fn awaits_parents(&self) -> bool {
        self.head.is_none() && !self.assignment.after.is_empty() && self.assignment.fork.is_none()
    }

    /// All of its changes were accepted, whatever has become of its workspace since.
    pub(super) fn is_delivered(&self) -> bool {
        self.phase == State::Accepted
            || (self.phase == State::Discarded && !self.has_work() && !self.acceptances.is_empty())
    }

    pub fn is_thrown_away(&self) -> bool {
        self.phase == State::Discarded && !self.is_delivered()
    }

    fn can_be_built_on(&self) -> bool {
        let has_only_asked = self.ending.is_some() && !self.has_work();
        let is_finished = !self.has_given_up() && !has_only_asked && self.open_conflict().is_none();
        self.is_delivered() || (self.state() == State::Ready && self.is_goal_met() && is_finished)
    }

    fn hold_on_children(&self) -> Option<Problem> {
        let (name, now) = (self.name(), one_line(self.now(), 200));
        let what = match self.state() {
            _ if self.is_held() && self.awaits_parents() => {
                return self.problem.clone().map(|it| it.of_kind(ProblemKind::Other));
            }
            _ if self.is_held() => format!("cannot start: {now}"),
            State::Discarded => {
                let remedy = "Discard this run too, and start its task again.";
                return Some(Problem::new(format!("Held, because {name} was discarded"), remedy));
            }
            _ if self.phase.is_active() => return None,
            _ if self.has_given_up() => {
                format!("gave up: {}", one_line(&self.given_up.clone().unwrap_or(self.remark()), 200))
            }
            State::Failed => format!("has failed: {now}"),
            State::Waiting => format!("needs you: {now}"),
            State::Ready if self.ending.is_some() => format!("has a question: {}", one_line(&self.remark(), 200)),
            _ if self.open_conflict().is_some() => "has not resolved a conflict from a sync".to_owned(),
            State::Ready => "has changed since it was verified".to_owned(),
            state => format!("is {state}"),
        };
        let remedy = format!("See `foredeck show {name}`. This run starts by itself once that one is ready.");
        Some(Problem::new(format!("Held, because {name} {what}"), remedy))
    }

    /// Its parents and theirs, as far back as those that were accepted into the checkout. `runs` are the project's,
    /// oldest first, and so is the result.
    pub fn ancestors<'a>(&self, runs: &'a [Self]) -> Vec<&'a Self> {
        let (mut wanted, mut found): (BTreeSet<_>, _) = (self.assignment.after.iter().collect(), Vec::new());
        for run in runs.iter().rev().take_while(|_| !self.assignment.after.is_empty()) {
            if wanted.contains(&run.assignment.name) && !run.is_spent_shard() {
                wanted.extend(run.assignment.after.iter().filter(|_| !run.is_delivered() || run.has_work()));
                found.push(run);
            }
        }
        found.reverse();
        found
    }

    pub fn layers(&self, runs: &[Self]) -> Vec<Layer> {
        let layer = |run: &Self| {
            let head = run.head.filter(|_| run.has_work() && run.phase != State::Discarded)?;
            let commit = run.commit_of(head.files).map(str::to_owned);
            let receipts = run.branch_receipts().map(|(commit, receipt)| (commit.to_owned(), receipt)).collect();
            Some(Layer { name: run.name().to_owned(), head, is_delivered: run.is_delivered(), commit, receipts })
        };
        self.ancestors(runs).into_iter().filter_map(layer).collect()
    }

    /// The ancestors that were accepted only onto a branch or as a pull request.
    pub fn ancestors_on_branches<'a>(&self, runs: &'a [Self]) -> Vec<&'a Self> {
        self.ancestors(runs).into_iter().filter(|run| run.phase == State::Accepted && run.has_work()).collect()
    }

    /// The ancestors whose changes must reach the checkout before its own.
    pub fn unaccepted_ancestors<'a>(&self, runs: &'a [Self]) -> Vec<&'a Self> {
        let is_open = |run: &&Self| !matches!(run.phase, State::Accepted | State::Discarded);
        self.ancestors(runs).into_iter().filter(is_open).filter(|run| run.has_work() || run.phase.is_active()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::super::{Assignment, ChangeSize, RunId};
    use super::*;

    fn run(id: u64, name: &str, phase: State, after: &[&str]) -> Run {
        let (object, unaccepted) = (ObjectId([0; 32]), ChangeSize { files: 1, ..ChangeSize::default() });
        let head =
            (phase != State::Queued).then_some(Head { checkpoint: object, files: object, base: object, unaccepted });
        let after = after.iter().map(|&name| name.to_owned()).collect();
        let assignment = Assignment { name: name.to_owned(), after, ..Assignment::default() };
        Run { id: RunId(id), phase, head, assignment, ..Run::default() }
    }

    #[test]
    fn an_ancestor_of_two_parents_counts_once_and_none_behind_an_accepted_one() {
        let runs = [
            run(1, "old", State::Working, &[]),
            Run { head: None, ..run(2, "schema", State::Accepted, &["old"]) },
            run(3, "api", State::Ready, &["schema"]),
            run(4, "web", State::Ready, &["api"]),
            run(5, "app", State::Ready, &["api"]),
        ];
        let child = run(6, "docs", State::Queued, &["app", "web"]);
        let names = |runs: Vec<&Run>| runs.iter().map(|run| run.name()).collect::<Vec<_>>().join(" ");
        assert_eq!(names(child.ancestors(&runs)), "schema api web app");
        assert_eq!(names(child.unaccepted_ancestors(&runs)), "api web app");
        assert_eq!(Delay::of(child.ancestors(&runs)), None);
    }

    #[test]
    fn the_reason_of_a_hold_passes_down_a_chain() {
        let failed = Run { problem: Some(Problem::new("no key", "")), ..run(1, "api", State::Failed, &[]) };
        let working = run(2, "web", State::Working, &[]);
        assert_eq!(Delay::of([&working]).unwrap().cause(), "Waiting for web");
        let Some(Delay::Held(problem)) = Delay::of([&working, &failed]) else { panic!("it is not held") };
        let held = Run { problem: Some(problem), ..run(3, "docs", State::Queued, &["api"]) };
        assert_eq!(Delay::of([&held]).unwrap().cause(), "Held, because api has failed: no key");
    }
}
