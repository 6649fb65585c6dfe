//! What a tool gives back.

use crate::builtin::conversation::{Ending, Observation};
use crate::problem::Result;

/// The model is told either; the second only leaves early.
pub(super) type ToolResult = Result<Observation, Observation>;

pub(super) fn done(text: impl Into<String>) -> Observation {
    Observation::new(Ending::Done, text)
}

pub(super) fn failed(text: impl Into<String>) -> Observation {
    Observation::new(Ending::Failed, text)
}
