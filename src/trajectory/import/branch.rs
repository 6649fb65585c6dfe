//! The main agent's part of a run, or one subagent's. Each is watched for loops by itself.

use std::collections::HashSet;

use super::entry::Call;
use crate::run::{ActionKind, Step, StepKind, StepNumber};
use crate::text::is_among;
use crate::watchdog::{Observation, Response, Watchdog};

#[derive(Default)]
pub struct Branch {
    watchdog: Watchdog,
    commands: HashSet<blake3::Hash>,
    /// The model's latest reply that made calls, and the step of the first of them.
    reply: (String, StepNumber),
    has_result_since: bool,
    has_changed_files: bool,
}

/// How an action ended.
pub struct Outcome<'a> {
    pub failed: bool,
    pub output: &'a str,
    pub batch: StepNumber,
    /// A subagent that it started has changed files, or may yet.
    pub has_delegated_changes: bool,
}

impl Branch {
    pub fn has_changed_files(&self) -> bool {
        self.has_changed_files
    }

    /// Where a log does not name the reply, calls with no result between them were made together.
    pub fn batch_of(&mut self, call: &Call, step: StepNumber) -> StepNumber {
        let is_unnamed_and_new = call.reply.is_empty() && (self.has_result_since || self.reply.1 == 0);
        if is_unnamed_and_new || call.reply != self.reply.0 {
            self.reply = (call.reply.clone(), step);
        }
        self.has_result_since = false;
        self.reply.1
    }

    /// Every result counts, also one that the watchdog is not shown.
    pub fn note_result(&mut self) {
        self.has_result_since = true;
    }

    pub fn watch_action(&mut self, step: &Step, call: &Call, outcome: Outcome<'_>) -> Option<String> {
        let Outcome { failed, output, batch, has_delegated_changes } = outcome;
        let action = &call.action;
        // No checkpoint says what a command wrote. One that is new and succeeds gets the benefit of the doubt.
        let identity = blake3::hash(action.command.as_ref().unwrap_or(&action.title).as_bytes());
        let is_new_command = step.kind == StepKind::Command && self.commands.insert(identity);
        let changed_files = (!failed && (step.kind == StepKind::Edit || is_new_command))
            || (action.kind == ActionKind::Delegate && has_delegated_changes);
        self.has_changed_files |= changed_files;
        // Asking again whether something has finished is no loop.
        let is_waiting = action.command.as_deref() == Some("")
            || is_among(&action.title, "write_stdin wait wait_agent BashOutput TaskOutput");
        if is_waiting { None } else { self.watch(Observation::Action { action, failed, output, changed_files, batch }) }
    }

    /// Each loop is named once, where a live run would have been nudged.
    pub fn watch(&mut self, observation: Observation<'_>) -> Option<String> {
        let finding = self.watchdog.observe(observation)?;
        (finding.response == Response::Nudge).then_some(finding.summary)
    }
}
