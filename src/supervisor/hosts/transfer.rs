//! Moving stored objects between this machine and a host: the checkout there, and checkpoints here.

use std::path::{Path, PathBuf};

use super::link::Link;
use super::packing::{Download, IDS_PER_CALL, pack};
use crate::config::{ProjectSettings, Settings};
use crate::problem::Result;
use crate::process::{Environment, blocking};
use crate::protocol::{Command, GuestCommand, Reply, expect_reply};
use crate::run::{CheckpointId, Event, Layer, ObjectId, Run, StepNumber};
use crate::supervisor::hub::Hub;
use crate::workspace::{Git, Workspace, objects_of};

async fn ask(link: &Link, command: GuestCommand) -> Result<Reply> {
    link.ask(Command::Guest(command)).await
}

/// Sends those of the objects that the host lacks.
pub async fn push(link: &Link, hub: &Hub, guest: &Path, objects: &[ObjectId]) -> Result<()> {
    for objects in objects.chunks(IDS_PER_CALL) {
        let asked = GuestCommand::Lacking { guest: guest.to_owned(), objects: objects.to_vec() };
        let mut lacking = expect_reply!(ask(link, asked).await?, Reply::Objects(objects) => objects)?;
        while !lacking.is_empty() {
            let (store, wanted) = (hub.store(&link.project), lacking.clone());
            let contents = blocking(move || Ok(pack(&store, &wanted))).await?;
            lacking.drain(..contents.len());
            ask(link, GuestCommand::Put { guest: guest.to_owned(), contents }).await?;
        }
    }
    Ok(())
}

/// Fetches what this machine lacks of a checkpoint.
pub async fn pull(link: &Link, hub: &Hub, guest: &Path, checkpoint: CheckpointId) -> Result<()> {
    let listed = ask(link, GuestCommand::Contents { guest: guest.to_owned(), checkpoint }).await?;
    pull_objects(link, hub, guest, expect_reply!(listed, Reply::Objects(objects) => objects)?).await
}

pub async fn pull_objects(link: &Link, hub: &Hub, guest: &Path, objects: Vec<ObjectId>) -> Result<()> {
    let mut download = Download::of(hub.store(&link.project), guest, objects).await?;
    while let Some(request) = download.request() {
        download.take(link.ask(request).await?).await?;
    }
    Ok(())
}

/// What goes to a host besides the checkout.
#[derive(Default)]
pub struct Extras {
    pub commit: Option<String>,
    pub layers: Vec<Layer>,
    /// The patterns of ignored files.
    pub copy: Option<Vec<String>>,
}

/// Makes the host's copy equal to the checkout, and gives its path. The caller holds `shipping`.
pub async fn ship(link: &Link, hub: &Hub, extras: Extras, environment: &Environment) -> Result<PathBuf> {
    let (settings, own) = (Settings::load(&hub.folders)?, ProjectSettings::load(&hub.folders, &link.project)?);
    let (guest, known) =
        expect_reply!(link.ask(link.opening()).await?, Reply::Guest { guest, commit, .. } => (guest, commit))?;
    let (project, state, store) = (link.project.clone(), hub.folders.state.clone(), hub.store(&link.project));
    let mut checkout =
        Workspace::new(project.clone(), project, state, store, Git::new(environment), settings.checkpoints);
    (checkout.layers, checkout.copy) = (extras.layers, extras.copy);
    let shared = hub.project(&link.project);
    let _storing = shared.hold_store().await;
    let reading = shared.checkout().read().await;
    let (parcel, objects) = blocking(move || checkout.ship(known.as_deref(), extras.commit.as_deref())).await?;
    drop(reading);
    push(link, hub, &guest, &objects).await?;
    let (rules, trusted) = (settings.rules.with(own.rules), own.text.filter(|_| !own.awaits_trust));
    link.order(Command::Guest(GuestCommand::Update { guest: guest.clone(), parcel: Box::new(parcel), rules, trusted }))
        .await?;
    Ok(guest)
}

/// Adds events to the run on the host, together with the checkpoints and receipts that they name.
pub async fn record(link: &Link, hub: &Hub, run: &Run, after: StepNumber, events: Vec<Event>) -> Result<()> {
    let (mirror, store) = (link.locate(run).await?, hub.store(&link.project));
    let checkpoints: Vec<_> = events
        .iter()
        .filter_map(|event| if let Event::Checkpoint(new) = event { Some(new.head.checkpoint) } else { None })
        .collect();
    let objects = blocking(move || objects_of(&store, &checkpoints, &[], &[])).await?;
    push(link, hub, &mirror.guest, &objects.into_iter().chain(run.last_receipt).collect::<Vec<_>>()).await?;
    link.order(Command::Guest(GuestCommand::Record { run: mirror.run, after, events })).await.map(drop)
}
