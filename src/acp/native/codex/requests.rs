//! What Codex's server asks of the user. An answer from the interface goes to the run first, so the server hears one
//! answer, and only after the run has recorded it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use serde_json::{Map, Value, json};
use tokio::sync::mpsc::UnboundedSender;

use crate::acp::json::items;
use crate::acp::native::link::is_yes;
use crate::acp::order::DialogId;
use crate::run::Decision;

pub struct Peers {
    pub to_server: UnboundedSender<Value>,
    pub to_interface: UnboundedSender<Value>,
}

/// If either has gone, that is reported by itself.
impl Peers {
    pub fn tell_server(&self, message: Value) {
        let _ = self.to_server.send(message);
    }

    pub fn tell_interface(&self, message: Value) {
        let _ = self.to_interface.send(message);
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// A command or an edit.
    Approval,
    /// An MCP tool, which Codex asks about with a form.
    ToolApproval,
    Questions,
    Form,
}

pub struct Request {
    pub dialog: DialogId,
    pub kind: Kind,
    pub message: Value,
    /// The interface's own answer, once it has given one.
    given: Option<Value>,
    is_answered: Arc<AtomicBool>,
}

impl Request {
    pub fn new((dialog, is_answered): (DialogId, Arc<AtomicBool>), kind: Kind, mut message: Value) -> Self {
        // "Always" would end the policy's say in later calls.
        if let Some(offered) = message.pointer_mut("/params/availableDecisions").and_then(Value::as_array_mut) {
            offered.retain(|decision| ["accept", "decline", "cancel"].iter().any(|kept| decision == kept));
        }
        Self { dialog, kind, message, given: None, is_answered }
    }

    /// Gives what the answer means to the run.
    pub fn take_answer(&mut self, result: Value) -> Decision {
        let word = result["decision"].as_str().or(result["action"].as_str());
        let answers =
            result["answers"].as_object().into_iter().flat_map(Map::values).flat_map(|it| items(&it["answers"]));
        let answers: Vec<_> = answers.filter_map(Value::as_str).collect();
        let decision = match self.kind {
            Kind::Questions if !answers.is_empty() => Decision::Answer { text: answers.join("; ") },
            _ if word.is_some_and(|word| word.starts_with("accept")) => Decision::Approve,
            _ => Decision::Deny { reason: None },
        };
        self.given = Some(result);
        self.is_answered.store(true, Relaxed);
        decision
    }

    /// The response for the server, given the run's answer.
    pub fn response(self, answer: &Value) -> Value {
        let result = match (self.kind, is_yes(answer), self.given) {
            (Kind::Approval, true, _) => json!({"decision": "accept"}),
            // There, a refusal ends the turn, so that the user can say what to do instead.
            (Kind::Approval, false, Some(given)) if given["decision"] == "cancel" => given,
            (Kind::Approval, false, _) => json!({"decision": "decline"}),
            (Kind::ToolApproval, is_yes, _) => {
                json!({"action": if is_yes { "accept" } else { "decline" }, "content": null})
            }
            (Kind::Questions | Kind::Form, _, Some(given)) => given,
            (Kind::Form, ..) if answer.is_null() => json!({"action": "cancel"}),
            (Kind::Form, ..) => answer.clone(),
            (Kind::Questions, ..) => {
                let answered = |(index, question): (usize, &Value)| {
                    let text = answer["answers"].get(index.to_string())?;
                    Some((question["id"].as_str()?.to_owned(), json!({"answers": [text]})))
                };
                let answers = items(&self.message["params"]["questions"]).enumerate().filter_map(answered);
                json!({"answers": answers.collect::<Map<_, _>>()})
            }
        };
        json!({"id": self.message["id"], "result": result})
    }
}
