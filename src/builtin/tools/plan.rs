//! `plan`.

use serde_json::{Value, json};

use super::result::done;
use crate::builtin::client::Client;
use crate::builtin::conversation::Observation;

pub fn plan(steps: &[Value], client: &Client) -> Observation {
    let entries: Vec<_> = steps.iter().map(entry).collect();
    let completed = entries.iter().filter(|entry| entry["status"] == "completed").count();
    client.update("plan", json!({"entries": entries}));
    done(format!("Plan set: {completed} of {} steps completed.", steps.len()))
}

/// Models also send a bare sentence, or the field names of another agent's tool.
fn entry(step: &Value) -> Value {
    let named = ["step", "content", "text", "title", "description"].iter().find_map(|name| step[name].as_str());
    let text = step.as_str().or(named).map_or_else(|| step.to_string(), str::to_owned);
    let status = match step["status"].as_str() {
        Some("completed" | "done") => "completed",
        Some("in_progress") => "in_progress",
        _ if step["done"] == true => "completed",
        _ => "pending",
    };
    json!({"content": text, "status": status, "priority": "medium"})
}
