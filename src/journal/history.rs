//! Reading whole runs, for the history, searches and exports.

use super::Journal;
use crate::problem::Result;
use crate::run::{Feed, Record, Run, RunId, Step};

/// A run is read in pages, so that writers get their turns in between.
const STEPS_PER_PAGE: u64 = 500;

impl Journal {
    /// The latest form of each step, without its text.
    pub async fn step_forms(&self, run: RunId) -> Result<Vec<Step>> {
        let records = self.ask(move |database| database.step_forms(run)).await?;
        Ok(Feed::of_records(&records).entries.into_values().map(|entry| entry.step).collect())
    }

    /// The records of all of a run's steps, a page at a time. A page holds whole steps.
    pub fn pages(&self, run: &Run) -> impl Iterator<Item = impl Future<Output = Result<Vec<Record>>>> + Send {
        let (id, firsts) = (run.id, (1..=run.last_step).step_by(STEPS_PER_PAGE as usize));
        firsts.map(move |first| self.steps(id, first..=first + STEPS_PER_PAGE - 1, None))
    }
}
