//! Where runs post how they stand, for the runs that wait for them and the dashboards of other projects.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use tokio::sync::watch;

use crate::protocol::RunElsewhere;
use crate::run::{Run, RunId};

#[derive(Default)]
pub struct Board {
    followers: Mutex<HashMap<RunId, BTreeSet<RunId>>>,
    in_need: watch::Sender<BTreeMap<RunId, RunElsewhere>>,
}

impl Board {
    /// Has `follower` woken once, when the run next posts. It must read the run after this, or it could miss a change.
    pub fn follow(&self, run: RunId, follower: RunId) {
        self.followers.lock().unwrap_or_else(PoisonError::into_inner).entry(run).or_default().insert(follower);
    }

    /// The journal must have the run as it is. Gives the runs to wake.
    pub fn post(&self, run: &Run) -> BTreeSet<RunId> {
        let need = run
            .needs_user()
            .then(|| RunElsewhere { project: run.assignment.project.clone(), name: run.name().to_owned() });
        self.in_need.send_if_modified(|all| match need {
            Some(need) => all.insert(run.id, need).is_none(),
            None => all.remove(&run.id).is_some(),
        });
        self.followers.lock().unwrap_or_else(PoisonError::into_inner).remove(&run.id).unwrap_or_default()
    }

    pub fn watch_needs(&self) -> Needs {
        let mut needs = self.in_need.subscribe();
        needs.mark_changed();
        Needs(needs)
    }
}

pub struct Needs(watch::Receiver<BTreeMap<RunId, RunElsewhere>>);

impl Needs {
    /// Once that has changed: the runs that need the user, apart from this project's. Safe to cancel.
    pub async fn next_beside(&mut self, project: &Path) -> Option<Vec<RunElsewhere>> {
        self.0.changed().await.ok()?;
        Some(self.0.borrow_and_update().values().filter(|run| run.project != project).cloned().collect())
    }
}
