//! What one session sends to the ACP client.

use agent_client_protocol::UntypedMessage;
use agent_client_protocol::v1::ConnectionTo;
use serde_json::{Value, json};

use super::secrets::Secrets;

#[derive(Clone)]
pub struct Client {
    pub connection: ConnectionTo<agent_client_protocol::Client>,
    pub session: String,
    pub secrets: Secrets,
    /// Foredeck adds the project's instructions to prompts itself, and answers for reads without troubling anyone.
    pub is_foredeck: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Permission {
    Allowed,
    Denied,
    Withdrawn,
}

impl Client {
    fn message(&self, method: &str, mut params: Value) -> UntypedMessage {
        self.secrets.hide_within(&mut params);
        params["sessionId"] = self.session.as_str().into();
        UntypedMessage { method: method.to_owned(), params }
    }

    pub fn update(&self, kind: &str, mut update: Value) {
        update["sessionUpdate"] = kind.into();
        // This fails only if the client has gone, which ends the process.
        let _ = self.connection.send_notification(self.message("session/update", json!({"update": update})));
    }

    pub fn chunk(&self, kind: &str, text: &str) {
        if !text.is_empty() {
            self.update(kind, json!({"content": {"type": "text", "text": text}}));
        }
    }

    pub fn say(&self, text: &str) {
        self.chunk("agent_message_chunk", text);
    }

    pub fn think(&self, text: &str) {
        self.chunk("agent_thought_chunk", text);
    }

    pub async fn ask(&self, call: Value) -> Permission {
        let options = json!([
            {"optionId": "allow", "name": "Allow", "kind": "allow_once"},
            {"optionId": "deny", "name": "Deny", "kind": "reject_once"},
        ]);
        let request = self.message("session/request_permission", json!({"toolCall": call, "options": options}));
        let response: Value = self.connection.send_request(request).block_task().await.unwrap_or_default();
        match response["outcome"]["optionId"].as_str() {
            Some("allow") => Permission::Allowed,
            _ if response["outcome"]["outcome"] == "cancelled" => Permission::Withdrawn,
            _ => Permission::Denied,
        }
    }
}
