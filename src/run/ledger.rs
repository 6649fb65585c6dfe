//! What has been tried and verified, folded from a goal's events.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::{Deserialize, Serialize};

use super::{
    Goal, GoalChange, ItemResults, ItemState, Mark, Marks, ObjectId, Run, TestsResult, Timestamp, Verdict, is_default,
    item_key,
};

const HISTORY_POINTS: usize = 120;
/// Reasons beyond the newest are only in the feed, which keeps a long ledger small.
/// No tree has this id, so tests that were counted on it are counted again.
const NO_BASE: ObjectId = ObjectId([0; 32]);
const REASONS_KEPT: usize = 100;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Ledger {
    pub standing: Standing,
    /// Submissions of an item that had been submitted already.
    pub duplicates: usize,
    /// When the verified count changed, and to what. The older half is thinned out as it grows.
    pub history: Vec<(Timestamp, usize)>,
    /// The base that the newest roster of tests was made for.
    pub roster_base: Option<ObjectId>,
}

/// The part of a ledger that follows the files through rollback and fork.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Standing {
    /// The tree of the newest verdict.
    pub files: Option<ObjectId>,
    pub has_baseline: bool,
    /// By command.
    #[serde(skip_serializing_if = "is_default")]
    pub checks: BTreeMap<String, CheckStanding>,
    #[serde(skip_serializing_if = "is_default")]
    pub tests: Option<TestsResult>,
    /// Whether the checks and tests were run on `files`.
    pub are_commands_fresh: bool,
    /// The places of the backlog's items that passed before the agent began.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) passed_at_start: BTreeSet<usize>,
    /// The items submitted towards a count. A backlog's are in the goal.
    #[serde(skip_serializing_if = "is_default")]
    found: Vec<String>,
    /// By the item's place. Items past the end are pending.
    #[serde(skip_serializing_if = "is_default")]
    marks: Marks,
    /// How often each item that does not pass has been tried.
    #[serde(skip_serializing_if = "is_default")]
    tries: BTreeMap<usize, usize>,
    /// Oldest first.
    #[serde(skip_serializing_if = "is_default")]
    reasons: Vec<(usize, String)>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct CheckStanding {
    pub state: ItemState,
    pub outcome: String,
    pub failed_at_start: bool,
    /// For a check that was added later, its first result stands for the start.
    #[serde(skip_serializing_if = "is_default")]
    failed_at_first: bool,
    /// Nobody knows how it fared on the files of the start.
    #[serde(skip_serializing_if = "is_default")]
    pub was_added_later: bool,
}

impl CheckStanding {
    pub fn passed_at_first(&self) -> bool {
        !self.failed_at_start && !self.failed_at_first
    }
}

/// One item as the ledger has it.
#[derive(Clone, Copy, Debug)]
pub struct Entry<'a> {
    pub place: usize,
    pub text: &'a str,
    pub mark: Mark,
}

impl Standing {
    fn texts<'a>(&'a self, goal: &'a Goal) -> &'a [String] {
        if goal.count.is_some() { &self.found } else { &goal.items }
    }

    pub fn entries<'a>(&'a self, goal: &'a Goal) -> impl DoubleEndedIterator<Item = Entry<'a>> {
        let mark = |place: usize| self.marks.0.get(place).copied().unwrap_or_default();
        self.texts(goal).iter().enumerate().map(move |(place, text)| Entry { place, text, mark: mark(place) })
    }

    /// How many items the agent has submitted.
    pub fn claimed(&self) -> usize {
        self.marks().iter().filter(|mark| mark.is_claimed).count()
    }

    pub fn marks(&self) -> &[Mark] {
        &self.marks.0
    }

    pub fn tries(&self, entry: Entry<'_>) -> usize {
        self.tries.get(&entry.place).copied().unwrap_or(0)
    }

    pub fn reason(&self, entry: Entry<'_>) -> Option<&str> {
        self.reasons.iter().find(|(place, _)| *place == entry.place).map(|(_, reason)| reason.as_str())
    }

    pub fn apply(&mut self, goal: &Goal, change: &GoalChange) {
        match change {
            GoalChange::Set(_) | GoalChange::Enrolled(_) => {}
            GoalChange::Submitted { items, .. } => self.submit(goal, items),
            GoalChange::Judged(verdict) => self.judge(goal, verdict),
            GoalChange::Restored { goal: earlier, standing } => *self = standing.clone().carried_over(earlier, goal),
        }
    }

    fn places(&mut self, goal: &Goal, items: &[&String]) -> Vec<Option<usize>> {
        self.marks.0.resize(self.texts(goal).len(), Mark::default());
        let places: HashMap<_, _> = self.texts(goal).iter().zip(0..).collect();
        items.iter().map(|item| places.get(item).copied()).collect()
    }

    fn submit(&mut self, goal: &Goal, items: &[String]) {
        for (item, place) in items.iter().zip(self.places(goal, &items.iter().collect::<Vec<_>>())) {
            let place = place.or_else(|| {
                goal.count?;
                self.found.push(item.clone());
                self.marks.0.push(Mark::default());
                Some(self.found.len() - 1)
            });
            let Some(mark) = place.map(|place| &mut self.marks.0[place]) else { continue };
            mark.is_claimed = true;
            if mark.state != ItemState::Verified {
                mark.state = ItemState::Attempted;
            }
        }
    }

    fn turn_stale(&mut self) {
        self.are_commands_fresh = false;
        self.marks.0.iter_mut().for_each(|mark| mark.is_fresh = false);
    }

    /// Results of commands that the goal no longer has are ignored.
    fn judge(&mut self, goal: &Goal, verdict: &Verdict) {
        if self.files != Some(verdict.before) {
            self.turn_stale();
        }
        self.files = Some(verdict.files);
        self.has_baseline |= verdict.is_baseline;
        for result in verdict.checks.iter().filter(|result| goal.checks.contains(&result.command)) {
            let first = || CheckStanding {
                failed_at_first: result.passed != Some(true),
                was_added_later: !verdict.is_baseline,
                ..CheckStanding::default()
            };
            let check = self.checks.entry(result.command.clone()).or_insert_with(first);
            check.failed_at_start |= verdict.is_baseline && result.passed != Some(true);
            check.outcome.clone_from(&result.outcome);
            check.state = match result.passed {
                Some(true) => ItemState::Verified,
                Some(false) if !verdict.is_baseline => check.state.after_failing(),
                _ => ItemState::Pending,
            };
        }
        if let Some(tests) = verdict.tests.as_ref().filter(|tests| goal.tests.as_ref() == Some(&tests.command)) {
            self.tests = Some(tests.clone());
        }
        self.are_commands_fresh |= !verdict.checks.is_empty() || verdict.tests.is_some();
        if !verdict.passed_at_start.is_empty() {
            let places = self.places(goal, &verdict.passed_at_start.iter().collect::<Vec<_>>());
            self.passed_at_start = places.into_iter().flatten().collect();
        }
        if let Some(items) = verdict.items.as_ref().filter(|items| goal.verify.as_ref() == Some(&items.command)) {
            self.judge_items(goal, items);
        }
    }

    fn judge_items(&mut self, goal: &Goal, ItemResults { passed, failed, .. }: &ItemResults) {
        let judged: Vec<_> = passed.iter().chain(failed.iter().map(|failure| &failure.item)).collect();
        let failures = passed.iter().map(|_| None).chain(failed.iter().map(Some));
        for (place, failure) in self.places(goal, &judged).into_iter().zip(failures) {
            let Some(place) = place else { continue };
            let mark = &mut self.marks.0[place];
            mark.is_fresh = true;
            self.reasons.retain(|(known, _)| *known != place);
            let Some(failure) = failure else {
                mark.state = ItemState::Verified;
                self.tries.remove(&place);
                continue;
            };
            mark.state = match mark.state {
                ItemState::Pending | ItemState::Attempted if !mark.is_claimed => ItemState::Attempted,
                state => state.after_failing(),
            };
            if failure.was_tried {
                *self.tries.entry(place).or_default() += 1;
            }
            self.reasons.push((place, failure.reason.clone()));
            if self.reasons.len() > REASONS_KEPT {
                self.reasons.remove(0);
            }
        }
    }

    /// Keeps what still means the same under a changed goal. All of it has to be verified again.
    fn carried_over(mut self, old: &Goal, new: &Goal) -> Self {
        if old == new {
            return self;
        }
        self.turn_stale();
        self.checks.retain(|command, _| new.checks.contains(command));
        self.tests.take_if(|tests| Some(&tests.command) != new.tests.as_ref());
        let earlier = self.clone();
        let kept = || earlier.entries(old).filter(|entry| entry.mark != Mark::default());
        self.found = kept().filter(|_| new.count.is_some()).map(|entry| item_key(entry.text)).collect();
        let places: HashMap<_, usize> = self.texts(new).iter().map(|text| item_key(text)).zip(0..).collect();
        (self.marks.0, self.tries, self.reasons) =
            (vec![Mark::default(); self.texts(new).len()], <_>::default(), vec![]);
        let passed =
            earlier.entries(old).filter(|it| old.verify == new.verify && earlier.passed_at_start.contains(&it.place));
        self.passed_at_start = passed.filter_map(|entry| places.get(&item_key(entry.text)).copied()).collect();
        for entry in kept() {
            let Some(&place) = places.get(&item_key(entry.text)) else { continue };
            if old.verify == new.verify {
                self.marks.0[place] = entry.mark;
                self.tries.extend(earlier.tries.get(&entry.place).map(|&tries| (place, tries)));
                self.reasons.extend(earlier.reason(entry).map(|reason| (place, reason.to_owned())));
            } else if entry.mark.is_claimed {
                self.marks.0[place] = Mark { state: ItemState::Attempted, ..entry.mark };
            }
        }
        self
    }
}

impl Run {
    pub(super) fn apply_goal(&mut self, at: Timestamp, change: &GoalChange) {
        let standing = &mut self.ledger.standing;
        standing.apply(&self.assignment.goal, change);
        match change {
            GoalChange::Set(goal) => {
                *standing = std::mem::take(standing).carried_over(&self.assignment.goal, goal);
                // The files of the start are gone once the agent has begun.
                standing.has_baseline |= self.conversation.briefed;
                // Tests that are first counted on the agent's files would lack those that it has deleted.
                if self.conversation.briefed && goal.tests.is_some() && goal.tests != self.assignment.goal.tests {
                    self.ledger.roster_base = Some(NO_BASE);
                }
                self.assignment.goal = goal.clone();
            }
            GoalChange::Submitted { duplicates, .. } => self.ledger.duplicates += duplicates,
            GoalChange::Enrolled(roster) => return self.ledger.roster_base = roster.base,
            GoalChange::Judged(_) | GoalChange::Restored { .. } => {}
        }
        let verified = self.progress().verified.unwrap_or(0);
        let history = &mut self.ledger.history;
        // The first point is what the run began with, and is no gain of its own.
        let is_inherited =
            matches!(change, GoalChange::Restored { .. } | GoalChange::Judged(Verdict { is_baseline: true, .. }));
        if history.is_empty() && !is_inherited {
            history.push((self.created, 0));
        }
        if history.last().is_none_or(|&(_, last)| last != verified) {
            history.push((at, verified));
        }
        if history.len() > HISTORY_POINTS {
            let mut places = 0..;
            history.retain(|_| places.next().is_some_and(|place| place % 2 == 0 || place >= HISTORY_POINTS / 2));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::{Assignment, Event, ItemFailure};
    use super::*;

    fn run_with(goal: Goal) -> Run {
        let mut run = Run::default();
        run.apply(0, &Event::Created(Box::new(Assignment { goal, ..Assignment::default() })));
        run
    }

    fn judge(run: &mut Run, at: Timestamp, item: &str, has_passed: bool) {
        let mut results = ItemResults { command: "verify".to_owned(), ..ItemResults::default() };
        match has_passed {
            true => results.passed.push(item.to_owned()),
            false => {
                results.failed.push(ItemFailure { item: item.to_owned(), reason: "x".repeat(200), was_tried: true })
            }
        }
        let files = ObjectId([0; 32]);
        let verdict = Verdict { items: Some(results), ..Verdict::empty(files, files) };
        run.apply_goal(at, &GoalChange::Submitted { items: vec![item.to_owned()], duplicates: 0 });
        run.apply_goal(at, &GoalChange::Judged(verdict));
    }

    #[test]
    fn a_ledger_of_a_thousand_items_stays_small() {
        let items: Vec<_> = (0..1000).map(|number| format!("src/module_{number}.py")).collect();
        let mut run = run_with(Goal { items: items.clone(), verify: Some("verify".into()), ..Goal::default() });
        for (item, number) in items.iter().zip(1..) {
            judge(&mut run, number * 600, item, number % 4 != 1);
        }
        let stored = serde_json::to_string(&run.ledger).unwrap();
        assert!(stored.len() < 28_000, "{}", stored.len());
        assert_eq!(serde_json::from_str::<Ledger>(&stored).unwrap(), run.ledger);
        let history = run.goal_history();
        assert!(history.len() <= HISTORY_POINTS && history.is_sorted());
        assert_eq!((history[0], history[history.len() - 1]), ((0, 0), (600_000, 750)));
        assert_eq!((run.goal_rate(600_000), run.progress().drift()), (Some(75.0), Some(250)));
    }

    #[test]
    fn surplus_items_do_not_make_up_for_a_check() {
        let goal =
            Goal { count: Some(1), verify: Some("verify".into()), checks: vec!["lint".into()], ..Goal::default() };
        let mut run = run_with(goal);
        judge(&mut run, 1, "a", true);
        judge(&mut run, 2, "b", true);
        assert!(!run.is_target_reached());
        assert_eq!(run.progress().gain(), Some((1, 2)));
    }
}
