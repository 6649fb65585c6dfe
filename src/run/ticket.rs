//! What started a run that nobody started by hand: a batch's entry, or a mention on GitHub.

use serde::{Deserialize, Serialize};

/// A project has at most one run for each key.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ticket {
    pub kind: TicketKind,
    pub key: String,
    /// The batch file, or the address of the comment.
    pub place: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TicketKind {
    Batch,
    Mention,
}

impl Ticket {
    /// The first attempt keeps the key, so that changing the number of attempts repeats none.
    pub fn of_attempt(&self, number: usize) -> Self {
        Self { key: if number == 1 { self.key.clone() } else { format!("{}/{number}", self.key) }, ..self.clone() }
    }
}
