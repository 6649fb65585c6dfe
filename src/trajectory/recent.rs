//! Finds the logs that Claude Code and Codex have written for a project.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::import::{Importer, children, log_name};
use crate::run::Timestamp;
use crate::text::one_line;

const MOST_LISTED: usize = 20;
/// Codex files its logs by date, not by project, so each must be opened.
const MOST_OPENED: usize = 500;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RecentLog {
    pub file: PathBuf,
    pub agent: String,
    /// On one line.
    pub task: String,
    pub modified: Timestamp,
    pub bytes: u64,
}

/// Newest first. `variable` reads the user's environment.
pub fn recent_logs<'a>(project: &Path, variable: impl Fn(&str) -> Option<&'a str>) -> Vec<RecentLog> {
    let home = |name, default| {
        variable(name).map(PathBuf::from).or(variable("HOME").map(|home| Path::new(home).join(default)))
    };
    // Claude Code names a folder after where it was started, which may be below the project's top.
    let flattened = project.to_string_lossy().replace(|character: char| !character.is_ascii_alphanumeric(), "-");
    let claude = home("CLAUDE_CONFIG_DIR", ".claude").into_iter().flat_map(|home| children(&home.join("projects")));
    let claude =
        claude.filter(|folder| folder.file_name().is_some_and(|name| name.to_string_lossy().starts_with(&flattened)));
    let mut files: Vec<_> = claude.flat_map(|folder| children(&folder)).collect();
    // Year, month, day and file.
    let mut level: Vec<_> = home("CODEX_HOME", ".codex").map(|home| home.join("sessions")).into_iter().collect();
    for _ in 0..4 {
        level = level.iter().flat_map(|folder| children(folder)).collect();
        files.extend(level.iter().cloned());
    }

    let dated = |file: PathBuf| {
        // Codex takes a rollout before its compressed copy.
        let is_copy = file.extension().is_some_and(|extension| extension == "zst") && file.with_extension("").exists();
        let metadata = file.metadata().ok().filter(|_| file.to_str().and(log_name(&file)).is_some() && !is_copy)?;
        let modified = metadata.modified().ok()?.duration_since(std::time::UNIX_EPOCH).ok()?.as_millis() as u64;
        Some((file, modified, metadata.len()))
    };
    let mut files: Vec<_> = files.into_iter().filter_map(dated).collect();
    files.sort_by_key(|(_, modified, _)| Reverse(*modified));
    let describe = |(file, modified, bytes): (PathBuf, Timestamp, u64)| {
        let (agent, task) = Importer::preview(&file, project)?;
        Some(RecentLog { file, agent, task: one_line(&task, 200), modified, bytes })
    };
    files.into_iter().take(MOST_OPENED).filter_map(describe).take(MOST_LISTED).collect()
}
