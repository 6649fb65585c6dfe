//! What one supervisor asks of another, which hosts its runs.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::policy::Rules;
use crate::run::{CheckpointId, Event, ObjectId, Parcel, Pick, RunId, StepNumber, Timestamp};

/// `guest` is the host's copy of a project, as [`GuestCommand::Open`] names it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GuestCommand {
    /// Finds or makes the copy for this key, in a folder of this name.
    Open { key: ObjectId, name: String },
    /// Which of these the host lacks.
    Lacking { guest: PathBuf, objects: Vec<ObjectId> },
    /// Compressed objects, in Base64.
    Put { guest: PathBuf, contents: Vec<String> },
    /// Replies with as many of these as make a frame, from the first on.
    Get { guest: PathBuf, objects: Vec<ObjectId> },
    /// The objects that a checkpoint consists of.
    Contents { guest: PathBuf, checkpoint: CheckpointId },
    /// The objects that these checkpoints add to `known`, with the checkpoints themselves last.
    Added { guest: PathBuf, known: Option<CheckpointId>, checkpoints: Vec<CheckpointId> },
    /// Gives a pod its `config.toml`. Any other host refuses.
    Configure { text: String },
    /// Goes on with a run whose journal this is. Its first event says where it comes from, so a repeat does nothing.
    Arrive { guest: PathBuf, events: Vec<(Timestamp, Event)>, is_landing: bool },
    /// Ends a stopped run's programs, so that it can go home. Replies with text if that would lose files.
    Release { run: RunId },
    /// Brings the copy up to date, with the user's rules and the text of the settings that they trust.
    Update { guest: PathBuf, parcel: Box<Parcel>, rules: Rules, trusted: Option<String> },
    /// Takes a checkpoint, after all that the run was asked before.
    Save { run: RunId },
    /// Adds what was done on the user's machine, such as an accept, unless the run has gone past that step.
    Record { run: RunId, after: StepNumber, events: Vec<Event> },
    /// Syncs the run with the copy and has it verified, and holds it if that fails.
    PrepareLanding { run: RunId },
    /// Sorts the picks of an accept, and stores the left-out files that they name.
    Select { run: RunId, picks: Vec<Pick> },
}
