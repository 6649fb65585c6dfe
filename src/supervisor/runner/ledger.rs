//! Writing a run's ledger, and reading it back as of an earlier step for rollback and fork.

use super::Runner;
use super::verify::Examined;
use crate::journal::{Durability, Journal};
use crate::problem::Result;
use crate::run::{Event, GoalChange, Roster, Run, RunId, Standing, StepNumber, StepStatus, Verdict};

const STEPS_PER_PAGE: u64 = 500;

async fn changes(journal: &Journal, run: RunId, first: StepNumber, last: StepNumber) -> Result<Vec<GoalChange>> {
    let records = journal.steps(run, first..=last, None).await?.into_iter();
    Ok(records
        .filter_map(|record| if let Event::Goal(goal) = record.event { Some(goal.change) } else { None })
        .collect())
}

/// The newest roster of the run's tests command.
async fn roster(journal: &Journal, run: &Run) -> Result<Option<Roster>> {
    let Some(command) = &run.assignment.goal.tests else { return Ok(None) };
    Ok(changes(journal, run.id, 0, 0).await?.into_iter().rev().find_map(|change| match change {
        GoalChange::Enrolled(roster) if roster.command == *command => Some(roster),
        _ => None,
    }))
}

/// The ledger as of a step, under the goal as it is now: a rollback does not undo the user's edits to that.
async fn restoration(journal: &Journal, run: &Run, step: StepNumber) -> Result<GoalChange> {
    let (goal, mut standing) = (run.assignment.goal.clone(), Standing::default());
    let last = if goal.is_empty() { 0 } else { step.min(run.last_step) };
    for first in (0..=last).step_by(STEPS_PER_PAGE as usize) {
        for change in changes(journal, run.id, first, last.min(first + STEPS_PER_PAGE - 1)).await? {
            standing.apply(&goal, &change);
        }
    }
    standing.has_baseline |= run.ledger.standing.has_baseline;
    Ok(GoalChange::Restored { goal, standing })
}

/// The events that give a fork the ledger of `source` as of a step. They follow the fork's `Created`.
pub async fn seed_ledger(journal: &Journal, source: &Run, step: StepNumber) -> Result<Vec<Event>> {
    if source.assignment.goal.is_empty() {
        return Ok(Vec::new());
    }
    let enrolled = roster(journal, source).await?.map(GoalChange::Enrolled);
    Ok(enrolled.into_iter().chain([restoration(journal, source, step).await?]).map(|change| change.at(0)).collect())
}

impl Runner {
    /// The change belongs to the newest step, whose files it is about. Step 0 is kept for the start.
    pub(super) fn record_goal(&mut self, change: GoalChange) {
        self.recorder.record(change.at(self.run().last_step.max(1)));
    }

    /// `given` are the items that the agent was told to do. Tests seen for the first time are enrolled.
    pub(super) async fn verdict(&mut self, examined: &Examined, given: &[String]) -> Result<Verdict> {
        let mut known = None;
        if examined.findings.has_tests() {
            self.recorder.flush(Durability::Streamed).await?;
            known = roster(&self.hub.journal, self.run()).await?;
        }
        if let Some(mut roster) = examined.findings.enroll(known.as_ref()) {
            roster.base = roster.base.or(self.run().head.map(|head| head.base));
            self.recorder.record(GoalChange::Enrolled(roster.clone()).at(0));
            known = Some(roster);
        }
        let verdict = examined.findings.verdict(self.run(), known.as_ref(), given, examined.files);
        Ok(Verdict { before: examined.before, ..verdict })
    }

    /// If the base's tests cannot be read, those that were known still count.
    pub(super) async fn enroll_again(&mut self, examined: &Examined) -> Result<()> {
        self.recorder.flush(Durability::Streamed).await?;
        let known = roster(&self.hub.journal, self.run()).await?;
        let counted = examined.findings.enroll(None).filter(|roster| roster.is_complete || known.is_none());
        let roster = Roster { base: Some(self.head()?.base), ..counted.or(known).unwrap_or_default() };
        let summary = format!("Counted the tests again on your checkout's files: {}", roster.size());
        self.recorder.record(GoalChange::Enrolled(roster).at(0));
        self.add_verdict_step(examined, StepStatus::Ok, &summary);
        Ok(())
    }

    /// Follows a rollback, once its step has been added.
    pub(super) async fn roll_back_ledger(&mut self, to: StepNumber) -> Result<()> {
        self.goals = Default::default();
        if self.run().ledger != Default::default() {
            self.recorder.flush(Durability::Streamed).await?;
            let restored = restoration(&self.hub.journal, self.run(), to).await?;
            self.record_goal(restored);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::run::{Assignment, Goal, ItemResults, ObjectId};

    async fn store(journal: &Journal, id: u64, goal: &Goal, events: Vec<Event>) -> Run {
        let assignment = Assignment { name: id.to_string(), goal: goal.clone(), ..Assignment::default() };
        let events: Vec<_> =
            [vec![Event::Created(Box::new(assignment))], events].concat().into_iter().map(|event| (0, event)).collect();
        let mut run = Run { last_step: 900, ..Run::new(RunId(id)) };
        events.iter().for_each(|(at, event)| run.apply(*at, event));
        journal.append(&run, &events, Durability::Streamed).await.unwrap();
        run
    }

    #[tokio::test]
    async fn a_fork_gets_the_ledger_as_of_its_step_and_the_tests_of_the_start() {
        let folder = tempfile::tempdir().unwrap();
        let (journal, _) = Journal::open(&folder.path().join("journal")).unwrap();
        let goal =
            Goal { count: Some(5), verify: Some("verify".into()), tests: Some("test".into()), ..Goal::default() };
        let tests = Roster { command: "test".into(), failing: vec!["adds".into()], ..Roster::default() };
        let mut events = vec![GoalChange::Enrolled(tests.clone()).at(0)];
        for (item, step) in [("a", 2), ("b", 600), ("c", 700)] {
            let (files, items) = (ObjectId([0; 32]), vec![item.to_owned()]);
            let results = Some(ItemResults { command: "verify".into(), passed: items.clone(), failed: vec![] });
            let verdict =
                Verdict { before: files, files, is_baseline: false, checks: vec![], tests: None, items: results };
            events.extend([
                GoalChange::Submitted { items, duplicates: 1 }.at(step),
                GoalChange::Judged(verdict).at(step),
            ]);
        }
        let source = store(&journal, 1, &goal, events).await;

        let fork = store(&journal, 2, &goal, seed_ledger(&journal, &source, 600).await.unwrap()).await;
        let fork_of_fork = store(&journal, 3, &goal, seed_ledger(&journal, &fork, 0).await.unwrap()).await;
        for run in [fork, fork_of_fork] {
            assert_eq!(run.entries().map(|entry| entry.text).collect::<Vec<_>>(), ["a", "b"]);
            assert_eq!((run.progress().verified, run.progress().duplicates), (Some(2), 0));
            assert_eq!(roster(&journal, &run).await.unwrap().as_ref(), Some(&tests));
        }
    }
}
