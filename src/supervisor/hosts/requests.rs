//! What this supervisor asks of a host: to take the project's files, start runs, and answer for them.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{Link, pack, unpack};
use crate::config::{ProjectSettings, Settings};
use crate::problem::{Problem, ProblemKind, Result};
use crate::process::{Environment, blocking};
use crate::protocol::{Command, GuestCommand, Reply, expect_reply};
use crate::run::{Assignment, CheckpointId, Event, ObjectId, Run, RunId, StepNumber};
use crate::supervisor::hub::Hub;
use crate::supervisor::names;
use crate::workspace::{Git, Workspace, objects_of, unknown_revision};

const IDS_PER_CALL: usize = 10_000;

impl Link {
    async fn guest(&self, command: GuestCommand) -> Result<Reply> {
        self.ask(Command::Guest(command)).await
    }

    /// Sends those of the objects that the host lacks.
    async fn push(&self, hub: &Hub, guest: &Path, objects: &[ObjectId]) -> Result<()> {
        for objects in objects.chunks(IDS_PER_CALL) {
            let asked = GuestCommand::Lacking { guest: guest.to_owned(), objects: objects.to_vec() };
            let mut lacking = expect_reply!(self.guest(asked).await?, Reply::Objects(objects) => objects)?;
            while !lacking.is_empty() {
                let (store, wanted) = (hub.store(&self.project), lacking.clone());
                let contents = blocking(move || Ok(pack(&store, &wanted))).await?;
                lacking.drain(..contents.len());
                self.guest(GuestCommand::Put { guest: guest.to_owned(), contents }).await?;
            }
        }
        Ok(())
    }

    /// Fetches what this machine lacks of a checkpoint.
    pub async fn pull(&self, hub: &Hub, guest: &Path, checkpoint: CheckpointId) -> Result<()> {
        let listed = self.guest(GuestCommand::Contents { guest: guest.to_owned(), checkpoint }).await?;
        let (objects, store) = (expect_reply!(listed, Reply::Objects(objects) => objects)?, hub.store(&self.project));
        let mut lacking: Vec<_> =
            blocking(move || Ok(objects.into_iter().filter(|&id| !store.holds(id)).collect())).await?;
        while !lacking.is_empty() {
            let objects = lacking.iter().take(IDS_PER_CALL).copied().collect();
            let fetched = self.guest(GuestCommand::Get { guest: guest.to_owned(), objects }).await?;
            let (contents, store) =
                (expect_reply!(fetched, Reply::Contents(contents) => contents)?, hub.store(&self.project));
            lacking.drain(..contents.len().clamp(1, lacking.len()));
            blocking(move || unpack(&store, &contents)).await?;
        }
        Ok(())
    }

    /// Makes the host's copy equal to the checkout, and gives its path. The caller holds `shipping`.
    pub async fn ship(&self, hub: &Hub, also: Option<String>, environment: &Environment) -> Result<PathBuf> {
        let (settings, own) = (Settings::load(&hub.folders)?, ProjectSettings::load(&hub.folders, &self.project)?);
        let (guest, known) =
            expect_reply!(self.ask(self.opening()).await?, Reply::Guest { guest, commit } => (guest, commit))?;
        let (project, state, store) = (self.project.clone(), hub.folders.state.clone(), hub.store(&self.project));
        let mut checkout =
            Workspace::new(project.clone(), project, state, store, Git::new(environment), settings.checkpoints);
        let _storing = Arc::clone(&hub.sweeping).read_owned().await;
        let (parcel, objects) = blocking(move || checkout.ship(known.as_deref(), also.as_deref())).await?;
        self.push(hub, &guest, &objects).await?;
        let (rules, trusted) = (settings.rules.with(own.rules), own.text.filter(|_| !own.awaits_trust));
        self.order(Command::Guest(GuestCommand::Update {
            guest: guest.clone(),
            parcel: Box::new(parcel),
            rules,
            trusted,
        }))
        .await?;
        Ok(guest)
    }

    /// Adds events to the run on the host, together with the checkpoints and receipts that they name.
    pub async fn record(&self, hub: &Hub, run: &Run, after: StepNumber, events: Vec<Event>) -> Result<()> {
        let (mirror, store) = (self.locate(run).await?, hub.store(&self.project));
        let checkpoints: Vec<_> = events
            .iter()
            .filter_map(|event| if let Event::Checkpoint(head) = event { Some(head.checkpoint) } else { None })
            .collect();
        let objects = blocking(move || objects_of(&store, &checkpoints, &[], &[])).await?;
        self.push(hub, &mirror.guest, &objects.into_iter().chain(run.last_receipt).collect::<Vec<_>>()).await?;
        self.order(Command::Guest(GuestCommand::Record { run: mirror.run, after, events })).await.map(drop)
    }

    /// The mirror of the run that a reply of the host's describes.
    async fn mirror_in(&self, hub: &Hub, reply: Reply) -> Result<Reply> {
        let there = expect_reply!(reply, Reply::Run(run) | Reply::AlreadyStarted(run) => run)?;
        let is_it = |run: &Run| {
            run.mirror.as_ref().is_some_and(|it| it.run == there.id && it.guest == there.assignment.project)
        };
        let run = hub.journal.runs(Some(&self.project)).await?.0.into_iter().find(is_it);
        run.map(|run| Reply::Run(Box::new(run))).ok_or_else(|| Problem::internal("a host's run has no mirror"))
    }
}

/// The host chooses the agent if none is named, and runs it with its own settings and keys.
pub async fn start(hub: &Arc<Hub>, host: &str, mut assignment: Assignment, environment: &Environment) -> Result<Reply> {
    let link = hub.hosts.link(hub, host, &assignment.project, Some(environment));
    let _shipping = link.shipping.lock().await;
    if let Some(run) = hub.naming.lock().await.started(&hub.journal, &assignment).await? {
        return Ok(Reply::AlreadyStarted(Box::new(run)));
    }
    assignment.name = names::choose(&assignment.name, assignment.subject(), &hub.journal.names(&link.project).await?)?;
    let (git, project, from) = (Git::new(environment), link.project.clone(), assignment.from.take());
    let resolve = move |revision: String| git.commit(&project, &revision).ok_or_else(|| unknown_revision(&revision));
    let from = blocking(move || from.map(resolve).transpose()).await?;
    let project = link.ship(hub, from.clone(), environment).await?;
    let started = link.order(Command::Start(Box::new(Assignment { project, from, host: None, ..assignment }))).await;
    link.mirror_in(
        hub,
        started.map_err(|problem| {
            if problem.is(ProblemKind::HostUnreachable) { problem } else { problem.during(&format!("on {host}")) }
        })?,
    )
    .await
}

/// Has the host answer a question about one of its runs. Gives nothing if the command is about none.
pub async fn forward(hub: &Arc<Hub>, command: &Command, environment: Option<&Environment>) -> Result<Option<Reply>> {
    let mut command = command.clone();
    let id: &mut RunId = match &mut command {
        Command::Review { run, .. }
        | Command::Patch { run, .. }
        | Command::Fork { run, .. }
        | Command::Export { run, .. } => run,
        Command::Files { run: Some(run), .. } => run,
        _ => return Ok(None),
    };
    let run = hub.run(*id).await?;
    let Some(link) = hub.hosts.link_of(hub, &run, environment) else { return Ok(None) };
    *id = link.locate(&run).await?.run;
    let Command::Fork { name, .. } = &mut command else { return link.ask(command).await.map(Some) };
    let taken = hub.journal.names(&link.project).await?;
    *name = if name.is_empty() {
        names::numbered(&format!("{}-fork", run.name()), &taken)
    } else {
        names::choose(name, "", &taken)?
    };
    link.mirror_in(hub, link.order(command).await?).await.map(Some)
}
