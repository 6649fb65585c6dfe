//! What each format provides.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::entry::Entries;

pub struct Format {
    pub name: &'static str,
    /// Unless the file names one.
    pub agent: &'static str,
    pub fits: fn(&Value) -> bool,
    pub reader: fn() -> Box<dyn Reader>,
}

pub struct SubagentLog {
    pub id: String,
    pub path: PathBuf,
}

/// Only a format whose subagents have files of their own needs more than `read`.
pub trait Reader: Send {
    fn read(&mut self, record: &Value, entries: &mut Entries);

    /// Gives each log once. It is called after every record, so it looks on disk only when a record has given it
    /// cause, or when the files `may_have_grown`.
    fn find_subagents(&mut self, _main: &Path, _may_have_grown: bool) -> Vec<SubagentLog> {
        Vec::new()
    }

    /// Whether the call that started this subagent has been read.
    fn can_place(&mut self, _subagent: &str, _first_record: &Value) -> bool {
        true
    }

    fn read_subagent(&mut self, _subagent: &str, record: &Value, entries: &mut Entries) {
        self.read(record, entries);
    }
}

/// What a folder holds, in the order of the names. Nothing if it cannot be read.
pub fn children(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

/// The name of a log without `.jsonl` or `.jsonl.zst`.
pub fn log_name(path: &Path) -> Option<&str> {
    let name = path.file_name()?.to_str()?;
    name.strip_suffix(".zst").unwrap_or(name).strip_suffix(".jsonl")
}
