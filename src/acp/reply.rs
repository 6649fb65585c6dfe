//! Answers to an agent's requests.

use agent_client_protocol::v1::Responder;
use serde_json::{Value, json};

/// An open request of the agent's. Dropping it withdraws the request.
#[derive(Debug)]
pub struct Reply {
    responder: Option<Responder>,
    withdrawal: Value,
}

impl Reply {
    /// `withdrawal` is sent if nothing else is.
    pub(super) fn new(responder: Responder, withdrawal: Value) -> Self {
        Self { responder: Some(responder), withdrawal }
    }

    pub fn send(mut self, response: Value) {
        self.withdrawal = response;
    }
}

impl Drop for Reply {
    fn drop(&mut self) {
        // This fails only if the agent has gone, which is reported by itself.
        let _ = self.responder.take().map(|responder| responder.respond(self.withdrawal.take()));
    }
}

/// Only ever answers "once", so that the agent asks again next time.
#[derive(Debug)]
pub struct PermissionReply {
    pub(super) reply: Reply,
    pub(super) allow: Option<Value>,
    pub(super) reject: Option<Value>,
}

impl PermissionReply {
    pub fn decide(self, allowed: bool) {
        if let Some(option) = if allowed { self.allow } else { self.reject } {
            self.reply.send(json!({"outcome": {"outcome": "selected", "optionId": option}}));
        }
    }

    /// An agent may offer only "always", which would end our say in later calls.
    pub fn can_allow(&self) -> bool {
        self.allow.is_some()
    }
}
