//! Which run each batch entry or mention has started. The journal is the record; this is its index.

use std::collections::HashMap;
use std::path::PathBuf;

use crate::journal::Journal;
use crate::problem::Result;
use crate::run::{Assignment, Run, RunId};

#[derive(Default)]
pub struct Tickets(HashMap<PathBuf, HashMap<String, RunId>>);

impl Tickets {
    /// The run that this assignment's ticket has started already.
    pub async fn started(&mut self, journal: &Journal, assignment: &Assignment) -> Result<Option<Run>> {
        let Some(ticket) = &assignment.ticket else { return Ok(None) };
        if !self.0.contains_key(&assignment.project) {
            let (runs, _) = journal.runs(Some(&assignment.project)).await?;
            let keys = runs.into_iter().filter_map(|run| Some((run.assignment.ticket?.key, run.id)));
            self.0.insert(assignment.project.clone(), keys.collect());
        }
        match self.0.get(&assignment.project).and_then(|keys| keys.get(&ticket.key)) {
            Some(&id) => journal.run(id).await,
            None => Ok(None),
        }
    }

    pub fn note(&mut self, run: &Run) {
        if let Some((keys, ticket)) = self.0.get_mut(&run.assignment.project).zip(run.assignment.ticket.as_ref()) {
            keys.insert(ticket.key.clone(), run.id);
        }
    }
}
