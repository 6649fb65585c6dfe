//! A driver's end of the channels to its run.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use serde_json::Value;
use tokio::sync::mpsc::{Sender, UnboundedReceiver, UnboundedSender};

use crate::acp::calls::ToolCall;
use crate::acp::event::{AgentEvent, SessionFacts};
use crate::acp::order::{DialogId, Order};
use crate::acp::reply::{Dialog, DialogKind, PermissionReply, Reply};

pub struct Link {
    events: Sender<AgentEvent>,
    orders: UnboundedReceiver<Order>,
    own_orders: UnboundedSender<Order>,
}

impl Link {
    pub fn new(
        events: Sender<AgentEvent>,
        own_orders: UnboundedSender<Order>,
        orders: UnboundedReceiver<Order>,
    ) -> Self {
        Self { events, orders, own_orders }
    }

    pub(super) fn reports(&self) -> Reports {
        Reports { events: Vec::new(), orders: self.own_orders.clone(), dialogs: 0 }
    }

    /// Nothing once the run has let go of the agent. Safe to cancel.
    pub(super) async fn next_order(&mut self) -> Option<Order> {
        tokio::select! {
            order = self.orders.recv() => order,
            () = self.events.closed() => None,
        }
    }

    pub(super) async fn send(&self, events: impl IntoIterator<Item = AgentEvent>) {
        for event in events {
            // The run may have let go of this agent already.
            let _ = self.events.send(event).await;
        }
    }
}

/// The events that a driver has yet to send.
pub struct Reports {
    events: Vec<AgentEvent>,
    orders: UnboundedSender<Order>,
    dialogs: u64,
}

impl Reports {
    pub fn add(&mut self, event: AgentEvent) {
        self.events.push(event);
    }

    pub fn add_calls(&mut self, calls: impl IntoIterator<Item = ToolCall>) {
        self.events.extend(calls.into_iter().map(AgentEvent::Call));
    }

    /// The interface is in this conversation from now on.
    pub fn add_session(&mut self, id: &str, reloaded: bool) {
        let facts = SessionFacts { id: id.to_owned(), reloaded, ..SessionFacts::default() };
        self.add(AgentEvent::Ready(Box::new(SessionFacts {
            can_reload: true,
            can_steer: true,
            takes_images: true,
            ..facts
        })));
    }

    pub fn take(&mut self) -> Vec<AgentEvent> {
        std::mem::take(&mut self.events)
    }

    /// The driver sets the flag when it notices that the user has answered there.
    pub fn open_dialog(&mut self, kind: DialogKind) -> (DialogId, Arc<AtomicBool>, Reply) {
        self.dialogs += 1;
        let (id, is_answered, orders) = (DialogId(self.dialogs), Arc::default(), self.orders.clone());
        (id, Arc::clone(&is_answered), Reply::of_dialog(Dialog { id, orders, kind, is_answered, is_shown: false }))
    }
}

pub fn permission(reply: Reply) -> PermissionReply {
    PermissionReply::new(reply, Some(true.into()), Some(false.into()))
}

/// Whether an answer allows a call, or submits a form.
pub fn is_yes(answer: &Value) -> bool {
    answer["outcome"]["optionId"] == true
}

/// What to tell the model of a refusal.
pub fn reason(answer: &Value) -> &str {
    answer["reason"]
        .as_str()
        .unwrap_or("That was not allowed now. Wait for the user's next words before you try it again.")
}

#[cfg(test)]
impl Reports {
    /// With the orders that its dialogs send when they are answered or dropped.
    pub fn sample() -> (Self, UnboundedReceiver<Order>) {
        let (orders, sent) = tokio::sync::mpsc::unbounded_channel();
        (Self { events: Vec::new(), orders, dialogs: 0 }, sent)
    }
}
