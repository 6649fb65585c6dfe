//! An agent's plan: set whole by most tools, and task by task by Claude Code's `TaskCreate` and `TaskUpdate`.

use serde_json::Value;

use super::json::{between, first, string};
use crate::run::{PlanEntry, PlanStatus};
use crate::text::{is_among, one_line};

const LONGEST_ENTRY: usize = 300;

pub fn read(entries: &[Value]) -> Vec<PlanEntry> {
    let entry = |entry: &Value| PlanEntry {
        text: one_line(string(first(entry, &["content", "step", "title", "text", "description"])), LONGEST_ENTRY),
        status: if entry["completed"] == true { PlanStatus::Completed } else { status(string(&entry["status"])) },
    };
    entries.iter().map(entry).collect()
}

fn status(word: &str) -> PlanStatus {
    match word {
        "in_progress" => PlanStatus::InProgress,
        _ if is_among(word, "completed done") => PlanStatus::Completed,
        _ => PlanStatus::Pending,
    }
}

#[derive(Debug)]
pub struct TaskChange {
    /// A new task gets its id from the call's result.
    id: Option<String>,
    subject: Option<String>,
    status: String,
}

impl TaskChange {
    pub fn creating(arguments: &Value) -> Self {
        let subject = one_line(string(first(arguments, &["subject", "description"])), LONGEST_ENTRY);
        Self { id: None, subject: Some(subject), status: String::new() }
    }

    pub fn updating(arguments: &Value) -> Self {
        let id = first(arguments, &["taskId", "task_id", "id"]);
        Self {
            id: Some(id.as_str().map_or_else(|| id.to_string(), str::to_owned)),
            subject: arguments["subject"].as_str().map(|subject| one_line(subject, LONGEST_ENTRY)),
            status: string(&arguments["status"]).to_owned(),
        }
    }
}

#[derive(Default)]
pub struct Tasks {
    list: Vec<(String, PlanEntry)>,
    created: usize,
}

impl Tasks {
    /// Says what the change did, after a call that succeeded with this output.
    pub fn apply(&mut self, change: TaskChange, output: &str) -> String {
        let TaskChange { id, subject, status: word } = change;
        let Some(id) = id else {
            self.created += 1;
            let id = between(output, "Task #", " ").map_or_else(|| self.created.to_string(), str::to_owned);
            let text = subject.unwrap_or_default();
            let sentence = format!("Added to its plan: {}", one_line(&text, 80));
            self.list.retain(|(known, _)| *known != id);
            self.list.push((id, PlanEntry { text, status: PlanStatus::Pending }));
            return sentence;
        };
        // Claude Code does not flag this as an error.
        if output.starts_with("Task not found") {
            return format!("Tried to update task {} of its plan: not found", one_line(&id, 20));
        }
        // A task may come from an earlier session.
        let index = self.list.iter().position(|(known, _)| *known == id).unwrap_or_else(|| {
            let text = format!("Task {}", one_line(&id, 20));
            self.list.push((id, PlanEntry { text, status: PlanStatus::Pending }));
            self.list.len() - 1
        });
        let entry = &mut self.list[index].1;
        if let Some(subject) = subject {
            entry.text = subject;
        }
        if !word.is_empty() {
            entry.status = status(&word);
        }
        let text = one_line(&entry.text, 70);
        match word.as_str() {
            "deleted" => {
                self.list.remove(index);
                format!("Dropped from its plan: {text}")
            }
            "completed" => format!("Marked as done in its plan: {text}"),
            "in_progress" => format!("Marked as begun in its plan: {text}"),
            _ => format!("Updated in its plan: {text}"),
        }
    }

    pub fn plan(&self) -> Vec<PlanEntry> {
        self.list.iter().map(|(_, entry)| entry.clone()).collect()
    }
}
