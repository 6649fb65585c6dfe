//! Notifications on their way past the ACP library.
//!
//! Nearly all of an agent's messages are notifications, and the library copies each message several times. So they
//! wait here, parsed once, and the library gets one marker for each unbroken series of them. The marker keeps their
//! place among the requests and responses.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde_json::{Value, json};

pub struct Notification {
    pub method: String,
    pub parameters: Value,
}

impl Notification {
    /// Nothing for a request or a response.
    pub fn of(mut message: Value) -> Option<Self> {
        let method = message.get("method")?.as_str().filter(|_| message.get("id").is_none())?.to_owned();
        Some(Self { method, parameters: message.get_mut("params").map(Value::take).unwrap_or_default() })
    }
}

/// The only notification that the library gets. It stands for the oldest burst.
pub fn marker() -> String {
    json!({"jsonrpc": "2.0", "method": "_foredeck/burst"}).to_string()
}

#[derive(Debug, PartialEq, Eq)]
pub enum Added {
    /// The library must be given a marker for it.
    ToNewBurst,
    ToWaitingBurst,
}

#[derive(Clone, Default)]
pub struct Bursts(Arc<Mutex<Queue>>);

#[derive(Default)]
struct Queue {
    waiting: VecDeque<Vec<Notification>>,
    /// No other message has come since the last burst began.
    is_open: bool,
}

impl Bursts {
    fn queue(&self) -> MutexGuard<'_, Queue> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn add(&self, notification: Notification) -> Added {
        let queue = &mut *self.queue();
        if let Some(last) = queue.waiting.back_mut().filter(|_| queue.is_open) {
            last.push(notification);
            return Added::ToWaitingBurst;
        }
        queue.waiting.push_back(vec![notification]);
        queue.is_open = true;
        Added::ToNewBurst
    }

    /// Later notifications must come after the message that the library gets next.
    pub fn close(&self) {
        self.queue().is_open = false;
    }

    pub fn take_oldest(&self) -> Vec<Notification> {
        self.queue().waiting.pop_front().unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_notification_joins_a_burst_only_while_that_waits_and_nothing_has_come_between() {
        let bursts = Bursts::default();
        let add = |method: &str| bursts.add(Notification::of(json!({"method": method})).unwrap());
        let take = || bursts.take_oldest().into_iter().map(|it| it.method).collect::<Vec<_>>();
        assert_eq!([add("a"), add("b")], [Added::ToNewBurst, Added::ToWaitingBurst]);
        bursts.close();
        assert_eq!(add("c"), Added::ToNewBurst);
        assert_eq!(take(), ["a", "b"]);
        assert_eq!(add("d"), Added::ToWaitingBurst);
        assert_eq!(take(), ["c", "d"]);
        assert_eq!(add("e"), Added::ToNewBurst);
        assert!(Notification::of(json!({"method": "f", "id": 0})).is_none());
    }
}
