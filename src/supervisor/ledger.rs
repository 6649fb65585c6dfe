//! Reading a run's ledger back from the journal, as of an earlier step for rollback and fork.

use crate::journal::Journal;
use crate::problem::Result;
use crate::run::{Event, GoalChange, Roster, Run, RunId, Standing, StepNumber};

const STEPS_PER_PAGE: u64 = 500;

async fn changes(journal: &Journal, run: RunId, first: StepNumber, last: StepNumber) -> Result<Vec<GoalChange>> {
    let records = journal.steps(run, first..=last, None).await?.into_iter();
    Ok(records
        .filter_map(|record| if let Event::Goal(goal) = record.event { Some(goal.change) } else { None })
        .collect())
}

/// The newest roster of the run's tests command.
pub async fn roster(journal: &Journal, run: &Run) -> Result<Option<Roster>> {
    let Some(command) = &run.assignment.goal.tests else { return Ok(None) };
    Ok(changes(journal, run.id, 0, 0).await?.into_iter().rev().find_map(|change| match change {
        GoalChange::Enrolled(roster) if roster.command == *command => Some(roster),
        _ => None,
    }))
}

/// The ledger as of a step, under the goal as it is now: a rollback does not undo the user's edits to that.
pub async fn restoration(journal: &Journal, run: &Run, step: StepNumber) -> Result<GoalChange> {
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::journal::Durability;
    use crate::run::{Assignment, Goal, ItemResults, ObjectId, Verdict};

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
            let verdict = Verdict { items: results, ..Verdict::empty(files, files) };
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
