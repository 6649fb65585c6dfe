//! Copies a host's records into this journal, under this supervisor's own ids. Nothing else writes a mirror.
//!
//! Records are written in the host's order, each batch with the host's sequence number. So the highest
//! of those says where to go on, and no record is missed or copied twice.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::journal::Durability;
use crate::problem::{Problem, Result};
use crate::process::{Environment, blocking, now};
use crate::run::{
    Arrival, Assignment, CheckpointId, Event, Fork, Mirror, Record, Run, RunId, Sequence, State, Timestamp,
};
use crate::supervisor::hub::Hub;
use crate::supervisor::job::Job;
use crate::supervisor::names;
use crate::supervisor::notification::{Announced, announce};
use crate::supervisor::registry::Registry;
use crate::workspace::{Intent, objects_added};

pub struct Mirrors {
    hub: Arc<Hub>,
    registry: Arc<Registry>,
    host: String,
    project: PathBuf,
    pod: Option<String>,
    guest: PathBuf,
    /// A host of the first release cannot say what a checkpoint adds.
    sends_files: bool,
    /// Those that are away.
    runs: HashMap<RunId, Run>,
    /// The host's copies of runs that have come home. They must not go on working.
    abandoned: Vec<RunId>,
    environment: Environment,
}

fn mirror_of(run: &Run) -> Mirror {
    run.mirror.clone().unwrap_or_default()
}

fn is_unfinished(run: &Run) -> bool {
    !matches!(run.phase, State::Accepted | State::Discarded)
}

impl Mirrors {
    pub fn new(hub: Arc<Hub>, registry: Arc<Registry>, host: &str, project: &Path, pod: Option<&str>) -> Self {
        Self {
            hub,
            registry,
            host: host.to_owned(),
            project: project.to_owned(),
            pod: pod.map(str::to_owned),
            guest: PathBuf::new(),
            sends_files: false,
            abandoned: Vec::new(),
            runs: HashMap::new(),
            environment: <_>::default(),
        }
    }

    async fn of_host(&self) -> Result<Vec<Run>> {
        let (mut runs, _) = self.hub.journal.runs(Some(&self.project)).await?;
        runs.retain(|run| run.assignment.host.as_ref() == Some(&self.host) && run.pod() == self.pod.as_deref());
        Ok(runs)
    }

    pub async fn load(&mut self, environment: Environment) -> Result<()> {
        self.runs = self.of_host().await?.into_iter().filter(Run::is_away).map(|run| (run.id, run)).collect();
        self.environment = environment;
        Ok(())
    }

    pub fn take_abandoned(&mut self) -> Vec<RunId> {
        std::mem::take(&mut self.abandoned)
    }

    pub fn has_unfinished(&self) -> bool {
        self.runs.values().any(is_unfinished) || !self.abandoned.is_empty()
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
        // What a power cut takes from a mirror is copied again.
        let durability = if run.is_away() { Durability::Streamed } else { Durability::Synced };
        self.hub.journal.append(&run, &events, durability).await?;
        announce(&self.hub, &run, &told, Some(&self.environment));
        self.runs.remove(&run.id);
        self.runs.extend(run.is_away().then_some((run.id, run)));
        Ok(())
    }

    /// Ends the run's requests and gives it a state that its host did not.
    async fn close(&mut self, run: Run, state: State, problem: Option<Problem>) -> Result<()> {
        let withdrawn = run.requests.iter().map(|request| Event::Closed { request: request.id, decision: None });
        let events = withdrawn.chain([Event::Entered { state, problem }]).map(|event| (now(), event)).collect();
        self.append(run, events).await
    }

    /// Gives the sequence number to go on from.
    pub async fn adopt(&mut self, guest: PathBuf, sends_files: bool) -> Result<Sequence> {
        let is_lost = |run: &&Run| {
            let mirror = mirror_of(run);
            mirror.guest != guest && !mirror.is_on_its_way() && is_unfinished(run) && run.phase != State::Failed
        };
        for run in self.runs.values().filter(is_lost).cloned().collect::<Vec<_>>() {
            let remedy = match mirror_of(&run).has_files {
                true => {
                    "Its checkpoints are on this machine, so you can still accept it, or resume it from the last one."
                }
                false => "Point the host's command at the machine that has it, or use `foredeck discard --force`.",
            };
            self.close(run, State::Failed, Some(Problem::new(format!("{} no longer has this run", self.host), remedy)))
                .await?;
        }
        let known: Vec<_> = self.of_host().await?.iter().map(mirror_of).filter(|it| it.guest == guest).collect();
        (self.guest, self.sends_files) = (guest, sends_files);
        self.abandoned = known.iter().filter_map(|mirror| mirror.abandoned).collect();
        Ok(known.iter().map(|mirror| mirror.sequence).max().unwrap_or(0))
    }

    pub async fn note_outage(&mut self, outage: Option<String>) -> Result<()> {
        let is_news = |run: &&Run| run.outage() != outage.as_ref() && (is_unfinished(run) || outage.is_none());
        for run in self.runs.values().filter(is_news).cloned().collect::<Vec<_>>() {
            // At the run's own time, which is the host's, so that its time at work stays right.
            let event = (run.updated, Event::Mirrored(Box::new(Mirror { outage: outage.clone(), ..mirror_of(&run) })));
            self.append(run, vec![event]).await?;
        }
        Ok(())
    }

    /// Discards a mirror without its host.
    pub async fn forget(&mut self, id: RunId) -> Result<()> {
        let run = self.hub.run(id).await?;
        self.close(run, State::Discarded, None).await
    }

    /// Makes this journal the run's own again. Nothing that the host says of it afterwards is copied.
    pub async fn bring_home(&mut self, id: RunId, leaves_pod: bool) -> Result<()> {
        let run = self.hub.run(id).await?;
        let (store, start, newest) =
            (self.hub.store(&self.project), run.start, self.hub.journal.checkpoints(id).await?);
        // The host's copy is about to go.
        blocking(move || {
            store.make_durable(objects_added(&store, start, &newest)?.into_iter().filter(|&id| store.holds(id)))
        })
        .await?;
        let mut old = mirror_of(&run);
        if let Some(pod) = self.pod.clone().filter(|_| leaves_pod) {
            old.left_pods.push(pod);
            // So the link keeps trying, and pauses the copy that it then finds.
            self.abandoned.push(old.run);
        }
        let abandoned = Some(old.run).filter(|_| self.pod.is_none() && !old.is_on_its_way());
        self.abandoned.extend(abandoned.filter(|_| old.guest == self.guest));
        let workspace = Some(self.hub.new_workspace(id, &self.project));
        let mirror = Mirror { is_home: true, workspace, outage: None, pod: None, echo: 0, abandoned, ..old };
        let events = [Event::Mirrored(Box::new(mirror)), Event::Lent(None), Event::Previewed(None), Event::Freed(true)];
        // At the run's own time, since nobody knows how long it went on working.
        let events = events.map(|event| (run.updated, event)).into();
        self.append(run, events).await
    }

    /// An accept that the last connection left in doubt is finished or taken back, as the host's journal says.
    pub fn recover_accepts(&self) {
        let in_doubt = self.runs.values().filter(|run| Intent::exists(&self.hub.folders.run(run.id.0)));
        in_doubt.for_each(|run| drop(self.registry.submit(run.id, Job::Recover, None)));
    }

    /// For each run, the checkpoint that it has and then those that these records name.
    pub fn checkpoints_in(&self, records: &[Record]) -> Vec<Vec<CheckpointId>> {
        let mut by_run = BTreeMap::new();
        for record in records.iter().filter(|_| self.sends_files) {
            let held = || Vec::from_iter(self.local(record.run).and_then(|run| Some(run.head?.checkpoint)));
            record.event.checkpoint().into_iter().for_each(|id| by_run.entry(record.run).or_insert_with(held).push(id));
        }
        by_run.into_values().collect()
    }

    /// The run that was handed over, and how its mirror begins. Nothing if it has come home since.
    async fn welcome(&self, arrival: Arrival, workspace: &Path) -> Result<Option<(Run, Mirror)>> {
        let is_it = |run: &Run| run.mirror.as_ref().is_some_and(|it| it.is_on_its_way() && it.trips == arrival.trip);
        Ok(self.hub.journal.run(arrival.run).await?.filter(is_it).map(|run| {
            let mirror = Mirror { echo: 1 + arrival.records, workspace: Some(workspace.to_owned()), ..mirror_of(&run) };
            (run, mirror)
        }))
    }

    pub async fn copy(&mut self, records: Vec<Record>) -> Result<()> {
        for batch in records.chunk_by(|one, next| one.run == next.run) {
            let (hub, Some(last)) = (Arc::clone(&self.hub), batch.last()) else { continue };
            let mut naming = None;
            let (run, mirror) = match (self.local(last.run), &batch[0].event) {
                (None, Event::Created(new)) if let Some(arrival) = new.arrival => {
                    let Some(found) = self.welcome(arrival, &new.workspace).await? else {
                        self.abandoned.push(last.run);
                        continue;
                    };
                    found
                }
                (None, Event::Created(_)) => {
                    naming = Some(hub.naming.lock().await);
                    (Run::new(hub.unused_run_id()), Mirror { has_files: self.sends_files, ..Mirror::default() })
                }
                (Some(run), _) if run.phase != State::Discarded => (run.clone(), mirror_of(run)),
                _ => continue,
            };
            let (mut events, mut folded) = (Vec::new(), run.clone());
            for record in batch.iter().skip(mirror.echo) {
                let Some(event) = self.translate(&folded, record.event.clone()).await? else { continue };
                folded.apply(record.at, &event);
                events.push((record.at, event));
            }
            // Only the deletion of its pod shuts that supervisor down, and the run goes on in the next pod.
            if self.pod.is_some() && folded.is_shut_down {
                events.push((last.at, Event::Entered { state: State::Queued, problem: None }));
            }
            let (guest, echo) = (self.guest.clone(), mirror.echo.saturating_sub(batch.len()));
            let has_files = mirror.has_files && self.sends_files;
            let mirror =
                Mirror { run: last.run, guest, sequence: last.sequence, outage: None, echo, has_files, ..mirror };
            events.push((last.at.max(run.updated), Event::Mirrored(Box::new(mirror))));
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
