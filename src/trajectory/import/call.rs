//! A tool call between its beginning and its result, and how its step reads at each.

use super::super::patch;
use super::entry::{Call, Ending};
use crate::narrate::{self, ActionEnd, Stage};
use crate::run::{ChangeSize, FileEffect, Permission, Step, StepKind, StepNumber, StepStatus};
use crate::text::{one_line, printable};

pub struct OpenCall {
    pub step: Step,
    pub call: Call,
    pub batch: StepNumber,
    pub has_text: bool,
    /// The end of its background work, if that was told before its launch.
    pub early_end: Option<Ending>,
}

pub fn thought(text: &str) -> Step {
    // Summaries of reasoning begin with a heading in bold.
    let line = text.lines().map(|line| line.trim().trim_matches('*')).find(|line| !line.is_empty());
    let summary = format!("Thought: {}", one_line(&printable(line.unwrap_or_default()), 90));
    Step { is_thinking: true, ..Step::new(StepKind::Other, StepStatus::Ok, summary) }
}

pub fn running_step(call: &Call) -> Step {
    let action = &call.action;
    let step = match &call.label {
        _ if call.is_thinking => thought(&call.input),
        Some((kind, summary)) => Step::new(*kind, StepStatus::Running, printable(summary)),
        None => {
            Step::new(narrate::kind(action), StepStatus::Running, printable(&narrate::sentence(action, Stage::Running)))
        }
    };
    let intent = action.intent.as_deref().map(printable).filter(|intent| !intent.is_empty());
    let (command, files) = (action.command.clone(), action.paths.clone());
    Step { status: StepStatus::Running, command, files, intent, is_call: true, ..step }
}

impl OpenCall {
    /// `patch` is what it did to files.
    pub fn conclude(&mut self, ending: &Ending, patch: &str) {
        let Self { step, call, .. } = self;
        let Ending { failed, stopped, exit_code, ref output, .. } = *ending;
        if call.label.is_none() && !call.is_thinking {
            let effects = effects_of(patch, &step.files);
            let outcome = ActionEnd { failed, stopped, exit_code, output, effects: &effects, ..ActionEnd::default() };
            let stage = if ending.refused { Stage::Refused } else { Stage::Ended(outcome) };
            step.summary = narrate::sentence(&call.action, stage);
        }
        let failed = failed || narrate::has_hidden_failure(&call.action, output);
        (step.status, step.permission) = match (ending.refused, failed) {
            (true, _) => (StepStatus::Denied, Some(Permission::User)),
            (_, true) => (StepStatus::Failed, None),
            _ => (StepStatus::Ok, None),
        };
        step.exit_code = exit_code;
    }

    /// For background work that outlived the log. It did start, and nothing says that it failed.
    pub fn without_result(self) -> Step {
        Step { status: StepStatus::Ok, summary: format!("{}: no result in the log", self.step.summary), ..self.step }
    }
}

/// One for each file, under the name that the step has for it.
fn effects_of(patch: &str, names: &[String]) -> Vec<FileEffect> {
    let effect = |file: &patch::PatchedFile<'_>| {
        let name = names.iter().find(|name| name.trim_start_matches('/') == file.path).unwrap_or(&file.path);
        let ChangeSize { added, removed, .. } = file.size();
        FileEffect { path: name.as_str().into(), kind: file.kind, saved: true, function: None, added, removed }
    };
    let mut effects: Vec<_> = patch::parse(patch).iter().map(effect).collect();
    effects.dedup_by(|one, other| one.path == other.path);
    effects
}
