//! A look at a workspace, and the steps that can be given what it found.

use std::collections::BTreeSet;

use crate::run::{ChangeSize, FileEffect, FilePath, Head, Step, StepChange};
use crate::supervisor::recorder::Recorder;

pub const FILES_NAMED: usize = 200;

/// The files as they are, and how they differ from the newest checkpoint.
pub struct Scan {
    pub before: Head,
    pub head: Head,
    pub effects: Vec<FileEffect>,
    /// The files that the agent's commands meant to edit, and that are as they were.
    pub unchanged: Vec<String>,
}

impl Scan {
    /// Makes `step` the one that carries this scan's diff.
    pub fn mark(&self, step: &mut Step) {
        step.checkpoint = Some(self.head.checkpoint);
        step.not_saved = self
            .effects
            .iter()
            .filter(|effect| !effect.saved)
            .take(FILES_NAMED)
            .map(|effect| effect.path.to_string())
            .collect();
        if !self.effects.is_empty() {
            step.change = Some(StepChange { before: self.before.checkpoint, size: ChangeSize::of(&self.effects) });
            step.files = self.effects.iter().take(FILES_NAMED).map(|effect| effect.path.to_string()).collect();
        }
    }
}

/// The agent's actions that have no checkpoint yet.
pub trait OpenActions {
    /// The shell commands among them.
    fn commands(&self) -> Vec<String>;
    /// The files that those commands have meant to edit.
    fn edited_by_commands(&self) -> Vec<String>;
    /// The paths whose text it has written itself since this was last asked.
    fn take_edited(&mut self) -> BTreeSet<FilePath>;
    /// Whether a command has run in the background since this was last asked.
    fn take_background_activity(&mut self) -> bool;
    /// Gives the checkpoint to those that have ended.
    fn claim(&mut self, recorder: &mut Recorder, scan: &Scan) -> Claim;
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Claim {
    /// An action is still running, and whatever has changed is its work. The scan is not recorded.
    Later,
    Claimed,
    /// No action can have made these changes.
    Unclaimed,
}
