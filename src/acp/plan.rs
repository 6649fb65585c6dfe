//! An agent's own plan.

use serde_json::Value;

use super::json::{items, text_at};
use crate::run::{PlanEntry, PlanStatus};

/// The entries of a `plan` update, or of a to-do tool's arguments.
pub fn read(entries: &Value) -> Vec<PlanEntry> {
    let entry = |entry: &Value| {
        let status = match entry["status"].as_str() {
            Some("completed" | "done") => PlanStatus::Completed,
            Some("in_progress") => PlanStatus::InProgress,
            Some("cancelled") => return None,
            _ => PlanStatus::Pending,
        };
        Some(PlanEntry { text: crate::text::one_line(text_at(entry, &["/content", "/description"])?, 300), status })
    };
    items(entries).filter_map(entry).collect()
}
