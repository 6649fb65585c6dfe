//! Codex's subagents, each of which has a rollout of its own that is named after its thread.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use super::super::json::is_session_id;
use super::super::reader::{SubagentLog, children, log_name};

#[derive(Default)]
pub struct Subagents {
    /// The call that spawned each thread.
    calls: HashMap<String, String>,
    /// The threads whose rollouts have not been found.
    wanted: Vec<String>,
    has_news: bool,
}

impl Subagents {
    pub fn link(&mut self, thread: &str, call: &str) {
        if is_session_id(thread) && !self.calls.contains_key(thread) {
            self.calls.insert(thread.to_owned(), call.to_owned());
            self.wanted.push(thread.to_owned());
            self.has_news = true;
        }
    }

    pub fn call_of(&self, thread: &str) -> Option<&str> {
        self.calls.get(thread).map(String::as_str)
    }

    pub fn find(&mut self, main: &Path, may_have_grown: bool) -> Vec<SubagentLog> {
        let mut found = Vec::new();
        if !(std::mem::take(&mut self.has_news) || may_have_grown) || self.wanted.is_empty() {
            return found;
        }
        let Some(own) = main.parent() else { return found };
        for folder in std::iter::once(own.to_owned()).chain(later_days(own)) {
            // In the order of names, a rollout comes before its compressed copy, which may be the older.
            for path in children(&folder).into_iter().filter(|path| path != main) {
                let is_named = |thread: &String| log_name(&path).is_some_and(|name| name.ends_with(thread));
                if let Some(index) = self.wanted.iter().position(is_named) {
                    found.push(SubagentLog { id: self.wanted.remove(index), path });
                }
            }
            if self.wanted.is_empty() {
                break;
            }
        }
        found
    }
}

/// Rollouts lie in `sessions/YEAR/MONTH/DAY`, by the day on which each began.
fn later_days(day: &Path) -> Vec<PathBuf> {
    let is_dated = |folder: &Path| folder.file_name().and_then(|name| name.to_str()?.parse::<u16>().ok()).is_some();
    let top = day.ancestors().nth(3).filter(|_| day.ancestors().take(3).all(is_dated));
    let mut level: Vec<_> = top.map(Path::to_owned).into_iter().collect();
    for _ in 0..3 {
        let is_wanted = |folder: &PathBuf| is_dated(folder) && (folder.as_path() > day || day.starts_with(folder));
        level = level.iter().flat_map(|folder| children(folder)).filter(is_wanted).collect();
    }
    level.retain(|folder| folder != day);
    level
}
