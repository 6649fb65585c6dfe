//! Runs that Foredeck did not start, and knows only from a file.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{ChangeSize, Run, StepNumber};

/// The file that a run was imported from, and what it says of the run as a whole.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Origin {
    pub file: PathBuf,
    pub format: String,
    /// The benchmark problem that it worked on.
    pub instance: Option<String>,
    /// How it ended, in the file's own words. Nothing here was verified.
    pub outcome: Option<String>,
    pub changes: ChangeSize,
    /// What of the file could not be read.
    pub notes: Vec<String>,
    /// More may come from the file.
    pub following: bool,
}

/// An imported run has no checkpoints, so its diffs are kept as patches.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ImportEvent {
    /// What is known so far. A log that is followed may name its task late.
    Described {
        origin: Origin,
        agent: String,
        task: String,
        milliseconds: u64,
    },
    StepPatch {
        step: StepNumber,
        patch: String,
    },
    /// All that the run has done to one file. The newest holds.
    FilePatch {
        path: String,
        patch: String,
    },
    /// The run's result as the file records it. It stands in for the patches of single files.
    Submission {
        patch: String,
    },
    /// Nothing more will be read.
    Ended,
}

impl ImportEvent {
    /// The patches of the whole run are filed under step 0.
    pub fn step(&self) -> Option<StepNumber> {
        match self {
            Self::StepPatch { step, .. } => Some(*step),
            Self::FilePatch { .. } | Self::Submission { .. } => Some(0),
            Self::Described { .. } | Self::Ended => None,
        }
    }
}

impl Run {
    pub(super) fn apply_import(&mut self, event: &ImportEvent) {
        match (event, &mut self.origin) {
            (ImportEvent::Described { origin, agent, task, milliseconds }, known) => {
                *known = Some(origin.clone());
                (self.assignment.agent, self.assignment.task) = (agent.clone(), task.clone());
                self.worked = *milliseconds;
            }
            (ImportEvent::Ended, Some(origin)) => origin.following = false,
            _ => {}
        }
    }

    pub fn is_followed(&self) -> bool {
        self.origin.as_ref().is_some_and(|origin| origin.following)
    }
}
