//! Copying a host's checkpoints here, before the records that name them. So this journal never tells of files that
//! are only on the host.

use std::path::Path;
use std::sync::Arc;

use super::packing::Download;
use super::wire::{SILENCE, SILENCE_IN_TRANSFER, Wire};
use crate::problem::Result;
use crate::protocol::{Command, GuestCommand, Reply, expect_reply};
use crate::run::CheckpointId;
use crate::workspace::Store;

/// `checkpoints` are one run's, oldest first. Only what each adds to the one before it is fetched.
pub async fn receive(
    wire: &mut Wire,
    store: Arc<Store>,
    guest: &Path,
    mut checkpoints: Vec<CheckpointId>,
) -> Result<()> {
    checkpoints.dedup();
    let known = checkpoints.iter().copied().take_while(|&id| store.holds(id)).last();
    checkpoints.retain(|&id| !store.holds(id));
    if checkpoints.is_empty() {
        return Ok(());
    }
    let asked = Command::Guest(GuestCommand::Added { guest: guest.to_owned(), known, checkpoints });
    let objects = expect_reply!(wire.ask_first(asked, SILENCE * 4).await?, Reply::Objects(objects) => objects)?;
    let mut download = Download::of(store, guest, objects).await?;
    while let Some(request) = download.request() {
        download.take(wire.ask_first(request, SILENCE_IN_TRANSFER).await?).await?;
    }
    Ok(())
}
