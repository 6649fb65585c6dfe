//! The user's own words in a command, which must fit in a prompt.

use super::{Command, Order};
use crate::limits::check_text;
use crate::problem::Result;
use crate::run::Decision;

impl Command {
    /// A task is checked with the rest of its assignment.
    pub fn check_length(&self) -> Result<()> {
        match self {
            Self::Steer { order: Order::Say { text, .. } | Order::RollBack { note: Some(text), .. }, .. }
            | Self::Decide { decision: Decision::Answer { text } | Decision::Deny { reason: Some(text) }, .. }
            | Self::Fork { instruction: Some(text), .. } => check_text("the message", text),
            _ => Ok(()),
        }
    }
}
