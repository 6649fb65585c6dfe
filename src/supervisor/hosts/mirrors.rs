//! Copies a host's records into this journal, under this supervisor's own ids. Nothing else writes a mirror.
//!
//! Records are written in the host's order, each batch with the host's sequence number. So the highest
//! of those says where to go on, and no record is missed or copied twice.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::journal::Durability;
use crate::problem::{Problem, Result};
use crate::process::now;
use crate::protocol::Reply;
use crate::run::{Assignment, Event, Fork, Mirror, Record, Run, RunId, Sequence, State, Timestamp};
use crate::supervisor::hub::Hub;
use crate::supervisor::job::Job;
use crate::supervisor::names;
use crate::supervisor::notification::{Announced, announce};
use crate::supervisor::registry::Registry;
use crate::workspace::Intent;

pub struct Mirrors {
    hub: Arc<Hub>,
    registry: Arc<Registry>,
    host: String,
    project: PathBuf,
    guest: PathBuf,
    runs: HashMap<RunId, Run>,
    pub environment: crate::process::Environment,
}

fn mirror_of(run: &Run) -> Mirror {
    run.mirror.clone().unwrap_or_default()
}

fn is_unfinished(run: &Run) -> bool {
    !matches!(run.phase, State::Accepted | State::Discarded)
}

impl Mirrors {
    pub fn new(hub: Arc<Hub>, registry: Arc<Registry>, host: &str, project: &Path) -> Self {
        Self {
            hub,
            registry,
            host: host.to_owned(),
            project: project.to_owned(),
            guest: PathBuf::new(),
            runs: HashMap::new(),
            environment: <_>::default(),
        }
    }

    pub async fn load(&mut self) -> Result<()> {
        let runs = self.hub.journal.runs(Some(&self.project)).await?.0.into_iter();
        self.runs =
            runs.filter(|run| run.assignment.host.as_ref() == Some(&self.host)).map(|run| (run.id, run)).collect();
        Ok(())
    }

    pub fn has_unfinished(&self) -> bool {
        self.runs.values().any(is_unfinished)
    }

    pub fn has_work_under_way(&self) -> bool {
        self.runs.values().any(|run| run.phase.is_active())
    }

    fn local(&self, on_host: RunId) -> Option<&Run> {
        self.runs.values().find(|run| run.mirror.as_ref().is_some_and(|it| it.run == on_host && it.guest == self.guest))
    }

    async fn append(&mut self, mut run: Run, events: Vec<(Timestamp, Event)>) -> Result<()> {
        let told = Announced::of(&run);
        events.iter().for_each(|(at, event)| run.apply(*at, event));
        // What a power cut takes from here is copied again.
        self.hub.journal.append(&run, &events, Durability::Streamed).await?;
        announce(&self.hub, &run, &told, &self.environment);
        self.runs.insert(run.id, run);
        Ok(())
    }

    /// Ends the run's requests and gives it a state that its host did not.
    async fn close(&mut self, run: Run, state: State, problem: Option<Problem>) -> Result<()> {
        let withdrawn = run.requests.iter().map(|request| Event::Closed { request: request.id, decision: None });
        let events = withdrawn.chain([Event::Entered { state, problem }]).map(|event| (now(), event)).collect();
        self.append(run, events).await
    }

    /// Gives the sequence number to go on from.
    pub async fn adopt(&mut self, guest: PathBuf) -> Result<Sequence> {
        let is_lost = |run: &&Run| mirror_of(run).guest != guest && is_unfinished(run) && run.phase != State::Failed;
        for run in self.runs.values().filter(is_lost).cloned().collect::<Vec<_>>() {
            let remedy = "Point the host's command at the machine that has it, or use `foredeck discard --force`.";
            self.close(run, State::Failed, Some(Problem::new(format!("{} no longer has this run", self.host), remedy)))
                .await?;
        }
        self.guest = guest;
        Ok(self
            .runs
            .values()
            .map(mirror_of)
            .filter(|mirror| mirror.guest == self.guest)
            .map(|mirror| mirror.sequence)
            .max()
            .unwrap_or(0))
    }

    pub async fn note_outage(&mut self, outage: Option<String>) -> Result<()> {
        let is_news = |run: &&Run| {
            mirror_of(run).outage.is_some() != outage.is_some() && (is_unfinished(run) || outage.is_none())
        };
        for run in self.runs.values().filter(is_news).cloned().collect::<Vec<_>>() {
            // At the run's own time, which is the host's, so that its time at work stays right.
            let event = (run.updated, Event::Mirrored(Box::new(Mirror { outage: outage.clone(), ..mirror_of(&run) })));
            self.append(run, vec![event]).await?;
        }
        Ok(())
    }

    pub async fn forget(&mut self, id: RunId) -> Result<Reply> {
        let run = self.hub.run(id).await?;
        self.close(run, State::Discarded, None).await.map(|()| Reply::Done)
    }

    /// An accept that the last connection left in doubt is finished or taken back, as the host's journal says.
    pub fn recover_accepts(&self) {
        let in_doubt = self.runs.values().filter(|run| Intent::exists(&self.hub.folders.run(run.id.0)));
        in_doubt.for_each(|run| drop(self.registry.submit(run.id, Job::Recover, None)));
    }

    pub async fn copy(&mut self, records: Vec<Record>) -> Result<()> {
        for batch in records.chunk_by(|one, next| one.run == next.run) {
            let (hub, Some(last)) = (Arc::clone(&self.hub), batch.last()) else { continue };
            let is_new = matches!(batch[0].event, Event::Created(_));
            let mut naming = if is_new { Some(hub.naming.lock().await) } else { None };
            let run = match self.local(last.run) {
                None if is_new => Run::new(hub.unused_run_id()),
                Some(run) if run.phase != State::Discarded => run.clone(),
                _ => continue,
            };
            let (mut events, mut folded) = (Vec::new(), run.clone());
            for record in batch {
                let Some(event) = self.translate(&folded, record.event.clone()).await? else { continue };
                folded.apply(record.at, &event);
                events.push((record.at, event));
            }
            let mirror = Mirror { run: last.run, guest: self.guest.clone(), sequence: last.sequence, outage: None };
            events.push((last.at, Event::Mirrored(Box::new(mirror))));
            self.append(run, events).await?;
            naming.iter_mut().for_each(|naming| naming.note(&folded));
        }
        Ok(())
    }

    async fn translate(&self, run: &Run, event: Event) -> Result<Option<Event>> {
        Ok(match event {
            Event::Created(assignment) => {
                let taken = self.hub.journal.names(&self.project).await?;
                let fork =
                    assignment.fork.clone().and_then(|fork| Some(Fork { run: self.local(fork.run)?.id, ..fork }));
                let (name, project, host) =
                    (names::numbered(&assignment.name, &taken), self.project.clone(), Some(self.host.clone()));
                Some(Event::Created(Box::new(Assignment { name, project, host, fork, ..*assignment })))
            }
            Event::Opened(mut request) => {
                (request.on_host, request.id) = (Some(request.id), self.hub.new_request_id());
                Some(Event::Opened(request))
            }
            Event::Closed { request, decision } => run
                .requests
                .iter()
                .find(|open| open.on_host == Some(request))
                .map(|open| Event::Closed { request: open.id, decision }),
            Event::Mirrored(_) => None,
            event => Some(event),
        })
    }
}
