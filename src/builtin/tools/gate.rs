//! One tool call as the client sees it: announced, asked about, and closed.

use std::path::Path;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::builtin::client::{Client, Permission};
use crate::builtin::conversation::{Ending, Observation};

/// Slower than a policy, so a person decided.
const SLOW_DECISION: Duration = Duration::from_millis(150);

/// The fields of an ACP tool call.
pub struct Card(Value);

impl Card {
    pub fn new(kind: &str, title: &str, input: Value) -> Self {
        Self(json!({"kind": kind, "title": crate::text::one_line(title, 200), "rawInput": input}))
    }

    pub fn about(mut self, path: &Path) -> Self {
        self.0["locations"] = json!([{"path": path.to_string_lossy()}]);
        self
    }

    pub fn changing(mut self, path: &Path, before: Option<&str>, after: &str) -> Self {
        self.0["content"] =
            json!([{"type": "diff", "path": path.to_string_lossy(), "oldText": before, "newText": after}]);
        self
    }

    pub fn served_by(mut self, server: &str, tool: &str) -> Self {
        self.0["_meta"] = json!({"serverId": server, "toolName": tool});
        self
    }
}

pub struct Gate {
    pub client: Client,
    id: String,
    is_announced: bool,
    /// A diff stays on the card in place of the result.
    shows_diff: bool,
    /// A command's own output and exit code, without what we add for the model.
    pub raw_output: Option<Value>,
    pub was_decided_slowly: bool,
    /// It was allowed, so it may have changed something.
    pub has_begun: bool,
}

impl Gate {
    pub fn new(client: Client, id: String) -> Self {
        Self {
            client,
            id,
            is_announced: false,
            shows_diff: false,
            raw_output: None,
            was_decided_slowly: false,
            has_begun: false,
        }
    }

    fn announce(&mut self, Card(mut fields): Card, status: &str) -> Value {
        (fields["toolCallId"], fields["status"]) = (self.id.as_str().into(), status.into());
        self.client.update(if self.is_announced { "tool_call_update" } else { "tool_call" }, fields.clone());
        (self.is_announced, self.shows_diff) = (true, fields.get("content").is_some());
        fields
    }

    /// For a call that needs no permission.
    pub fn show(&mut self, card: Card) {
        self.announce(card, "in_progress");
    }

    /// Fails with what the model is to be told.
    pub async fn ask(&mut self, card: Card) -> Result<(), Observation> {
        let (fields, began) = (self.announce(card, "pending"), Instant::now());
        let permission = self.client.ask(fields).await;
        self.was_decided_slowly = began.elapsed() > SLOW_DECISION;
        match permission {
            Permission::Allowed => {
                self.has_begun = true;
                self.client.update("tool_call_update", json!({"toolCallId": self.id, "status": "in_progress"}));
                Ok(())
            }
            Permission::Denied => {
                Err(Observation::new(Ending::Denied, "Denied: this was not allowed, so it was not done."))
            }
            Permission::Withdrawn => Err(Observation::new(Ending::Stopped, "Not run: the work was interrupted.")),
        }
    }

    pub fn close(&self, observation: &Observation) {
        let is_done = observation.ending == Ending::Done;
        let mut update = json!({"toolCallId": self.id, "status": if is_done { "completed" } else { "failed" }});
        let text = self.raw_output.as_ref().and_then(|raw| raw["output"].as_str()).unwrap_or(&observation.text);
        if !(is_done && self.shows_diff) {
            update["content"] = json!([{"type": "content", "content": {"type": "text", "text": text}}]);
        }
        update["rawOutput"] = self.raw_output.clone().unwrap_or_else(|| json!({"output": text}));
        if self.is_announced {
            self.client.update("tool_call_update", update);
        }
    }
}
