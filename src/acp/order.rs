//! What a run tells the task that drives its agent.

use serde_json::Value;
use tokio::sync::oneshot;

use super::message::Message;
use super::options::Options;
use crate::problem::Result;
use crate::run::Setting;

/// Names a request that an agent's own interface can show.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DialogId(pub(super) u64);

pub enum Order {
    Prompt(Message),
    Steer(Message),
    Cancel,
    RestoreMode,
    /// Time alone may end a turn that the agent began without a word.
    WatchForQuiet,
    Choose(Setting, String, oneshot::Sender<Result<Options>>),
    Interface(InterfaceOrder),
}

/// Only for an agent in its own interface.
pub enum InterfaceOrder {
    /// Asks the user there too, for this reason.
    Show(DialogId, String),
    /// Null withdraws the request.
    Answer(DialogId, Value),
    /// No prompt follows the turn that has ended. The user is told this, unless it is empty.
    Rest(String),
    /// What the user has typed cannot begin a turn, for this reason.
    Refuse(String),
}
