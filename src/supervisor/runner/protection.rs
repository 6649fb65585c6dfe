//! Stops a run whose protected files have changed.

use super::Runner;
use crate::goal::{Protection, guidance};
use crate::problem::Result;
use crate::process::blocking;
use crate::run::{FilePath, Head, Step, StepKind, StepStatus};
use crate::text::{cut_middle, name_some, one_line};
use crate::workspace::{History, Span};

const DIFF_IN_FEED: usize = 64 << 10;
const DIFF_IN_ALERT: usize = 2000;

impl Runner {
    /// Files are compared with the run's base, so the user's own changes, brought in by sync, do not count.
    pub(super) async fn protected_changes(&mut self, head: Head) -> Result<Vec<FilePath>> {
        let protection = Protection::of(&self.run().assignment.goal)?;
        if protection.is_empty() {
            return Ok(Vec::new());
        }
        let effects = self.in_workspace(move |workspace| Ok(workspace.effects(head.base, head.files))).await?;
        Ok(effects.into_iter().filter(|effect| protection.forbids(effect)).map(|effect| effect.path).collect())
    }

    /// Says whether verification may go ahead.
    pub(super) async fn guard_protected_files(&mut self, head: Head) -> Result<bool> {
        let paths = self.protected_changes(head).await?;
        let Some(first) = paths.first().map(ToString::to_string) else { return Ok(true) };
        let names = name_some(&paths, 5);
        self.stop_turn(&guidance::restore(&paths)).await;

        let assignment = &self.run().assignment;
        let history = History { store: self.hub.store(&assignment.project), workspace: assignment.workspace.clone() };
        let patch = blocking(move || history.patch_of(Span::SinceBase(head.checkpoint), &paths)).await;
        let diff = patch.map_or_else(|problem| problem.cause, |patch| String::from_utf8_lossy(&patch).into_owned());
        let summary = one_line(&format!("Changed a protected file: {names}. Verification has stopped."), 300);
        let step = self.add_step(Step::new(StepKind::Verify, StepStatus::Failed, summary.clone()));
        self.recorder.add_text(step, &cut_middle(&diff, DIFF_IN_FEED));
        let remedy = format!(
            "Roll back, or resume to have the agent undo it. To allow it, run this and then resume: foredeck goal {} --unprotect {}\n{}",
            self.run().name(),
            shlex::try_quote(&globset::escape(&first)).unwrap_or_default(),
            cut_middle(diff.trim_end(), DIFF_IN_ALERT),
        );
        self.goals.round = None;
        self.raise_goal_alert(step, summary, remedy);
        Ok(false)
    }
}
