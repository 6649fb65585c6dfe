//! Stored objects as they travel in a frame.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::problem::{Problem, Result};
use crate::run::ObjectId;
use crate::workspace::Store;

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
