//! Answers to an agent's requests.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use agent_client_protocol::v1::Responder;
use serde_json::{Value, json};
use tokio::sync::mpsc::UnboundedSender;

use super::order::{DialogId, InterfaceOrder, Order};

/// An open request of the agent's. Dropping it withdraws the request.
#[derive(Debug)]
pub struct Reply {
    route: Option<Route>,
    withdrawal: Value,
}

#[derive(Debug)]
enum Route {
    Protocol(Responder),
    Interface(Dialog),
}

/// A request from an agent in its own interface, where the user can answer it too.
#[derive(Debug)]
pub struct Dialog {
    pub(super) id: DialogId,
    pub(super) orders: UnboundedSender<Order>,
    pub(super) kind: DialogKind,
    pub(super) is_answered: Arc<AtomicBool>,
    pub(super) is_shown: bool,
}

/// What the interface does with an answer that is given in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DialogKind {
    /// It waits until the run has heard of it.
    Waits,
    ActsAtOnce,
    /// It has no dialog that an answer from elsewhere would close.
    Unusable,
}

impl Dialog {
    pub fn id(&self) -> DialogId {
        self.id
    }

    pub fn is_shown(&self) -> bool {
        self.is_shown
    }

    /// Whether the user has answered it there, so that no other answer can count.
    pub fn is_answered(&self) -> bool {
        self.is_answered.load(Relaxed)
    }

    /// If the run `must_prepare` for what is approved, a dialog that would not wait for that is not shown.
    pub fn show(&mut self, reason: &str, must_prepare: bool) {
        let is_usable = self.kind == DialogKind::Waits || (self.kind == DialogKind::ActsAtOnce && !must_prepare);
        if is_usable && !self.is_shown {
            self.is_shown = true;
            self.order(InterfaceOrder::Show(self.id, reason.to_owned()));
        }
    }

    fn order(&self, order: InterfaceOrder) {
        // This fails only if the agent has gone, which is reported by itself.
        let _ = self.orders.send(Order::Interface(order));
    }
}

impl Reply {
    /// `withdrawal` is sent if nothing else is.
    pub(super) fn new(responder: Responder, withdrawal: Value) -> Self {
        Self { route: Some(Route::Protocol(responder)), withdrawal }
    }

    pub(super) fn of_dialog(dialog: Dialog) -> Self {
        Self { route: Some(Route::Interface(dialog)), withdrawal: Value::Null }
    }

    pub fn dialog(&mut self) -> Option<&mut Dialog> {
        if let Some(Route::Interface(dialog)) = &mut self.route { Some(dialog) } else { None }
    }

    pub fn send(mut self, response: Value) {
        self.withdrawal = response;
    }
}

impl Drop for Reply {
    fn drop(&mut self) {
        match self.route.take() {
            // This fails only if the agent has gone, which is reported by itself.
            Some(Route::Protocol(responder)) => drop(responder.respond(self.withdrawal.take())),
            Some(Route::Interface(dialog)) => dialog.order(InterfaceOrder::Answer(dialog.id, self.withdrawal.take())),
            None => {}
        }
    }
}

/// Only ever answers "once", so that the agent asks again next time.
#[derive(Debug)]
pub struct PermissionReply {
    reply: Reply,
    allow: Option<Value>,
    reject: Option<Value>,
    reason: Option<String>,
}

impl PermissionReply {
    pub(super) fn new(reply: Reply, allow: Option<Value>, reject: Option<Value>) -> Self {
        Self { reply, allow, reject, reason: None }
    }

    pub fn dialog(&mut self) -> Option<&mut Dialog> {
        self.reply.dialog()
    }

    /// Has a refusal carry these words, and says whether it can. ACP has no place for them.
    pub fn give_reason(&mut self, reason: &str) -> bool {
        self.reason = self.dialog().map(|_| reason.to_owned());
        self.reason.is_some()
    }

    pub fn decide(self, allowed: bool) {
        if let Some(option) = if allowed { self.allow } else { self.reject } {
            let mut response = json!({"outcome": {"outcome": "selected", "optionId": option}});
            self.reason.into_iter().for_each(|reason| response["reason"] = reason.into());
            self.reply.send(response);
        }
    }

    /// An agent may offer only "always", which would end our say in later calls.
    pub fn can_allow(&self) -> bool {
        self.allow.is_some()
    }
}
