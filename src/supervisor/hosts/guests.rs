//! The host's side: copies of other machines' projects, from which their runs start as from any checkout.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::packing::{pack, unpack};
use crate::config::{Limits, ProjectSettings};
use crate::journal::Durability;
use crate::kubernetes::is_in_pod;
use crate::problem::{FileContext, Problem, Result};
use crate::process::{Environment, blocking};
use crate::protocol::{GuestCommand, Reply};
use crate::run::{Assignment, Event, ObjectId, Run, RunId, Timestamp};
use crate::supervisor::hub::Hub;
use crate::supervisor::job::Job;
use crate::supervisor::names;
use crate::supervisor::registry::Registry;
use crate::workspace::{Git, Store, Workspace, objects_added, objects_of};

/// The folder between is new each time that it is made, so that a client can tell when the host has lost its state.
fn open(hub: &Hub, key: ObjectId, name: &str) -> Result<PathBuf> {
    let own = hub.folders.guests().join(&key.to_string()[..16]);
    fs::create_dir_all(&own).at("create", &own)?;
    let between = match fs::read_dir(&own).at("read", &own)?.flatten().next() {
        Some(entry) => entry.path(),
        None => tempfile::Builder::new().prefix("").tempdir_in(&own).at("write in", &own)?.keep(),
    };
    let guest = between.join(Path::new(name).file_name().unwrap_or("project".as_ref()));
    fs::create_dir_all(&guest).at("create", &guest).map(|()| guest)
}

/// A real checkout must never be taken for a copy, which is overwritten.
fn store(hub: &Hub, guest: &Path) -> Result<Arc<Store>> {
    let is_copy =
        guest.canonicalize().is_ok_and(|real| real == guest && real.ancestors().nth(3) == Some(&hub.folders.guests()));
    let stranger = || Problem::new(format!("{} is not a copy that this host keeps", guest.display()), "Try again.");
    is_copy.then(|| hub.store(guest)).ok_or_else(stranger)
}

/// Gives nothing if the run is here already.
async fn take_in(hub: &Hub, guest: &Path, mut events: Vec<(Timestamp, Event)>) -> Result<Option<RunId>> {
    store(hub, guest)?;
    let Some((_, Event::Created(assignment))) = events.first_mut() else {
        return Err(Problem::internal("a run has arrived without its first event"));
    };
    let _naming = hub.naming.lock().await;
    let (runs, _) = hub.journal.runs(Some(guest)).await?;
    let trip = |assignment: &Assignment| assignment.arrival.map(|arrival| (arrival.run, arrival.trip));
    if runs.iter().any(|run| trip(&run.assignment) == trip(assignment)) {
        return Ok(None);
    }
    let mut run = Run::new(hub.unused_run_id());
    assignment.name = names::numbered(&assignment.name, &hub.journal.names(guest).await?);
    (assignment.project, assignment.workspace) = (guest.to_owned(), hub.new_workspace(run.id, guest));
    events.iter().for_each(|(at, event)| run.apply(*at, event));
    hub.journal.append(&run, &events, Durability::Synced).await.map(|()| Some(run.id))
}

pub async fn answer(
    hub: Arc<Hub>,
    registry: Arc<Registry>,
    command: GuestCommand,
    environment: Environment,
) -> Result<Reply> {
    let git = Git::new(&environment);
    let submit = |run, job| registry.submit(run, job, Some(environment.clone()));
    let _storing = match command {
        GuestCommand::Save { run } => return submit(run, Job::Save).await,
        GuestCommand::Record { run, after, events } => return submit(run, Job::Record { after, events }).await,
        GuestCommand::PrepareLanding { run } => return submit(run, Job::PrepareLanding).await,
        GuestCommand::Select { run, picks } => return submit(run, Job::Select(picks)).await,
        GuestCommand::Release { run } => return submit(run, Job::Release).await,
        GuestCommand::Arrive { guest, events, is_landing } => {
            let Some(run) = take_in(&hub, &guest, events).await? else { return Ok(Reply::Done) };
            return submit(run, Job::Arrive { is_landing }).await;
        }
        GuestCommand::Put { ref guest, .. } | GuestCommand::Update { ref guest, .. } => {
            Some(hub.project(guest).hold_store().await)
        }
        _ => None,
    };
    blocking(move || match command {
        GuestCommand::Open { key, name } => {
            let guest = open(&hub, key, &name)?;
            Ok(Reply::Guest {
                commit: git.commit(&guest, "HEAD"),
                guest,
                version: Some(env!("CARGO_PKG_VERSION").to_owned()),
            })
        }
        GuestCommand::Lacking { guest, mut objects } => {
            let store = store(&hub, &guest)?;
            objects.retain(|&id| !store.holds(id));
            Ok(Reply::Objects(objects))
        }
        GuestCommand::Put { guest, contents } => unpack(&*store(&hub, &guest)?, &contents).map(|()| Reply::Done),
        GuestCommand::Get { guest, objects } => Ok(Reply::Contents(pack(&*store(&hub, &guest)?, &objects))),
        GuestCommand::Contents { guest, checkpoint } => {
            Ok(Reply::Objects(objects_of(&*store(&hub, &guest)?, &[checkpoint], &[], &[])?.into_iter().collect()))
        }
        GuestCommand::Added { guest, known, checkpoints } => {
            objects_added(&*store(&hub, &guest)?, known, &checkpoints).map(Reply::Objects)
        }
        GuestCommand::Configure { text } if is_in_pod() => {
            crate::file::replace(&hub.folders.settings(), text.as_bytes()).map(|()| Reply::Done)
        }
        GuestCommand::Configure { .. } => Err(Problem::new("this host is no pod", "It keeps its own settings.")),
        GuestCommand::Update { guest, parcel, rules, trusted } => {
            let store = store(&hub, &guest)?;
            Workspace::new(guest.clone(), guest.clone(), hub.folders.state.clone(), store, git, Limits::default())
                .receive(&parcel)?;
            ProjectSettings::take_over(&hub.folders, &guest, rules, trusted.as_deref()).map(|()| Reply::Done)
        }
        GuestCommand::Save { .. }
        | GuestCommand::Arrive { .. }
        | GuestCommand::Release { .. }
        | GuestCommand::Record { .. }
        | GuestCommand::PrepareLanding { .. }
        | GuestCommand::Select { .. } => Ok(Reply::Done),
    })
    .await
}
