//! Stored objects as they travel in a frame.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::problem::{Problem, Result};
use crate::process::blocking;
use crate::protocol::{Command, GuestCommand, Reply, expect_reply};
use crate::run::ObjectId;
use crate::workspace::Store;

pub const IDS_PER_CALL: usize = 10_000;
const FRAME_BYTES: usize = 1 << 20;

/// As many as make a frame. One that the store lacks, being too large to save, is empty.
pub fn pack(store: &Store, objects: &[ObjectId]) -> Vec<String> {
    let mut size = 0;
    let contents = objects.iter().map_while(|&id| {
        let content = (size < FRAME_BYTES).then(|| STANDARD.encode(store.compressed(id).unwrap_or_default()))?;
        size += content.len() + 3;
        Some(content)
    });
    contents.collect()
}

pub fn unpack(store: &Store, contents: &[String]) -> Result<()> {
    let mut present = contents.iter().filter(|content| !content.is_empty());
    present
        .try_for_each(|content| store.put_compressed(&STANDARD.decode(content).map_err(Problem::internal)?).map(drop))
}

/// Fetching those of a host's objects that the store lacks, in their order.
pub struct Download {
    store: Arc<Store>,
    guest: PathBuf,
    lacking: Vec<ObjectId>,
}

impl Download {
    pub async fn of(store: Arc<Store>, guest: &Path, mut lacking: Vec<ObjectId>) -> Result<Self> {
        let guest = guest.to_owned();
        blocking(move || {
            lacking.retain(|&id| !store.holds(id));
            Ok(Self { store, guest, lacking })
        })
        .await
    }

    /// Nothing once the store has them all.
    pub fn request(&self) -> Option<Command> {
        let objects = self.lacking.chunks(IDS_PER_CALL).next()?.to_vec();
        Some(Command::Guest(GuestCommand::Get { guest: self.guest.clone(), objects }))
    }

    pub async fn take(&mut self, reply: Reply) -> Result<()> {
        let (contents, store) = (expect_reply!(reply, Reply::Contents(contents) => contents)?, Arc::clone(&self.store));
        self.lacking.drain(..contents.len().clamp(1, self.lacking.len()));
        blocking(move || unpack(&store, &contents)).await
    }
}
