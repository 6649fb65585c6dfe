//! What a running Claude Code says of itself in `sessions/`. No hook tells of an answered dialog or an interrupted turn.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::acp::logs::claude_sessions;
use crate::process::now;
use crate::run::Timestamp;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activity {
    Idle,
    Busy,
    /// It shows a dialog.
    Waiting,
}

#[derive(Clone, Copy, Debug)]
pub struct Status {
    pub activity: Activity,
    pub since: Timestamp,
}

pub struct StatusFile {
    home: PathBuf,
    /// A process that was killed leaves its file behind.
    launched: Timestamp,
}

impl StatusFile {
    pub fn new(home: &Path) -> Self {
        Self { home: home.to_owned(), launched: now() }
    }

    pub fn read(&self, session: &str) -> Option<Status> {
        let is_own =
            |entry: &Value| entry["sessionId"] == session && entry["startedAt"].as_u64() >= Some(self.launched);
        let entry = claude_sessions(&self.home).find(is_own)?;
        let activity = match entry["status"].as_str()? {
            "busy" => Activity::Busy,
            "waiting" => Activity::Waiting,
            _ => Activity::Idle,
        };
        Some(Status { activity, since: entry["statusUpdatedAt"].as_u64()? })
    }
}
