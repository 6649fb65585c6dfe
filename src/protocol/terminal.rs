//! What passes between an attached terminal and the agent's own interface, and conversations that can be adopted.

use serde::{Deserialize, Serialize};

use crate::problem::Problem;
use crate::process::TerminalSize;
use crate::run::{Bytes, Request};
use crate::trajectory::RecentLog;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TerminalInput {
    Keys(Bytes),
    Resize(TerminalSize),
    /// Ends the interface, as closing the connection does.
    Leave,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TerminalOutput {
    /// What the run is busy with, while the interface has not started.
    Waiting(String),
    /// From now on the terminal is the interface's. It comes again if that is started again.
    Started,
    Screen(Bytes),
    /// The oldest open request that the interface has no dialog for, or that comes with a warning.
    Request(Option<Box<Request>>),
    /// Comes last, with the reason unless the user has left.
    Ended(Option<Problem>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AdoptionOffer {
    pub id: String,
    /// A program still has it open.
    pub running: bool,
    #[serde(flatten)]
    pub log: RecentLog,
}
