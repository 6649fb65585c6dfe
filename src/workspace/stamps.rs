//! Files whose content a first scan knows without reading them, and their record on disk.
//!
//! The record is a cache: one that is missing, damaged or of another form is passed over. So is one from before the
//! machine last started, since a power cut may have emptied files and objects without touching their stamps.

use std::collections::HashMap;
use std::fs;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

use super::status::Stamp;
use super::store::hash;
use super::tree::{Entry, Node};
use crate::process::table::boot;

const FORM: &str = "foredeck stamps 1\n";
/// The record is written again once it misses one file in this many, so writing it costs less than it saves.
const TOLERANCE: usize = 16;

/// Files that were just written from the store, and that nothing else can have written since.
pub type Written = HashMap<Stamp, Node>;

#[derive(Default)]
pub struct Stamps {
    nodes: HashMap<Stamp, Node>,
    /// Absent for files that were just written from the store.
    recorded: Option<SystemTime>,
    recalled: AtomicUsize,
}

impl From<Written> for Stamps {
    fn from(nodes: Written) -> Self {
        Self { nodes, ..Self::default() }
    }
}

fn heading() -> Option<Vec<u8>> {
    Some([FORM, boot()?].concat().into_bytes())
}

impl Stamps {
    /// Empty if there is no record to rely on.
    pub fn read(record: &Path) -> Self {
        fs::read(record).ok().and_then(|bytes| Self::decode(&bytes)).unwrap_or_default()
    }

    fn decode(bytes: &[u8]) -> Option<Self> {
        let (bytes, _) = bytes.split_last_chunk().filter(|(content, sum)| hash(content).0 == **sum)?;
        let (&time, mut bytes) = bytes.strip_prefix(&*heading()?)?.split_first_chunk()?;
        let mut nodes = HashMap::with_capacity(bytes.len() / (Stamp::LENGTH + Entry::LENGTH));
        while let Some((stamp, rest)) = bytes.split_first_chunk() {
            let (entry, rest) = Entry::decode(rest)?;
            nodes.insert(Stamp::decode(stamp), entry.node);
            bytes = rest;
        }
        let recorded = Some(SystemTime::UNIX_EPOCH + Duration::from_nanos(u64::from_le_bytes(time)));
        Some(Self { nodes, recorded, ..Self::default() })
    }

    /// What the file with this stamp holds.
    pub fn node(&self, stamp: Stamp) -> Option<Node> {
        let node = *self.nodes.get(&stamp)?;
        if self.recorded.is_some() {
            self.recalled.fetch_add(1, Relaxed);
        }
        Some(node)
    }

    /// The saved copies of these files were whole then, and may have come to harm since.
    pub fn recorded(&self) -> Option<SystemTime> {
        self.recorded
    }

    /// Records what the scan has `seen`, unless the present record gave it nearly all of that.
    pub fn update(self, record: &Path, seen: &[(Stamp, Entry)]) {
        let is_stale = seen.len().saturating_sub(self.recalled.into_inner()) * TOLERANCE > seen.len();
        let Some(mut bytes) = heading().filter(|_| is_stale) else { return };
        bytes.extend((SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64).to_le_bytes());
        for (stamp, entry) in seen {
            bytes.extend(stamp.encode().as_flattened());
            entry.encode(&mut bytes);
        }
        bytes.extend(hash(&bytes).0);
        // Only speed depends on it.
        let _ = crate::file::replace(record, &bytes);
    }
}
