//! When checkpoints are taken, and which steps each belongs to.

use std::time::Duration;

use tokio::time::Instant;

use super::Runner;
use super::actions::ActionStep;
use crate::narrate;
use crate::problem::{Problem, Result};
use crate::run::{
    ActionKind, ChangeSize, Event, FileEffect, Head, Permission, Step, StepChange, StepKind, StepNumber, StepStatus,
};

/// An agent that does not ask may already be writing again, so a checkpoint waits for a lull.
const LULL: Duration = Duration::from_millis(15);
const LONGEST_WAIT: Duration = Duration::from_secs(1);
/// Commands that do not ask can come by the thousand, so they get a full scan only this often.
const FULL_SCAN_INTERVAL: Duration = Duration::from_secs(2);
const FILES_NAMED: usize = 200;

#[derive(Clone, Copy)]
pub struct SaveDue {
    pub next: Instant,
    latest: Instant,
}

/// The files as they are, and how they differ from the newest checkpoint.
pub struct Scan {
    pub before: Head,
    pub head: Head,
    pub effects: Vec<FileEffect>,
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

impl Runner {
    pub(super) fn head(&self) -> Result<Head> {
        let problem = || Problem::new(format!("{} has no workspace yet", self.run().name()), "Resume it first.");
        self.run().head.ok_or_else(problem)
    }

    /// A full scan, which does not rely on the file watcher.
    pub(super) async fn scan(&mut self) -> Result<Scan> {
        self.scan_within(Duration::ZERO).await
    }

    /// How old the last full scan may be for the checkpoint of the steps that have just ended. An agent's file
    /// tools write in ways that the watcher sees; any other program may use a hard link or a memory mapping.
    fn full_scan_after(&self) -> Duration {
        let ran_program = |action: &ActionStep| {
            action.has_ended()
                && action.may_write()
                && matches!(action.action.kind, ActionKind::Command | ActionKind::Other)
        };
        let programs =
            self.recorder.open_steps().filter(|step| self.actions.get(&step.number).is_some_and(ran_program));
        let patience = programs.map(|step| match step.permission {
            Some(Permission::User | Permission::Policy { .. }) => Duration::ZERO,
            _ => FULL_SCAN_INTERVAL,
        });
        patience.min().unwrap_or(Duration::MAX)
    }

    async fn scan_within(&mut self, full_scan_after: Duration) -> Result<Scan> {
        let before = self.head()?;
        let scanned = self.in_workspace(move |workspace| workspace.quick_checkpoint(before, full_scan_after)).await;
        let (head, effects) = scanned.map_err(|problem| problem.during("a checkpoint failed"))?;
        Ok(Scan { before, head, effects })
    }

    /// Records a change that the user or the supervisor made, as a step that carries its diff.
    pub(super) async fn record_change(&mut self, head: Head, mut step: Step) -> Result<(StepNumber, Vec<FileEffect>)> {
        let before = self.head()?;
        let effects = self.in_workspace(move |workspace| Ok(workspace.effects(before.files, head.files))).await?;
        let scan = Scan { before, head, effects };
        scan.mark(&mut step);
        self.recorder.record(Event::Checkpoint(head));
        Ok((self.add_step(step), scan.effects))
    }

    pub(super) fn schedule_save(&mut self) {
        let now = Instant::now();
        self.save_due.get_or_insert(SaveDue { next: now + LULL, latest: now + LONGEST_WAIT });
    }

    fn is_writing(&self) -> bool {
        self.actions.values().any(|action| action.may_write() && !action.has_ended())
    }

    pub(super) async fn save_if_due(&mut self) -> Result<()> {
        let Some(due) = self.save_due.filter(|due| due.next <= Instant::now()) else { return Ok(()) };
        let can_wait = Instant::now() < due.latest;
        let is_busy = |runner: &Self| {
            can_wait && (runner.is_writing() || runner.link.as_ref().is_some_and(|link| !link.agent.events.is_empty()))
        };
        if !is_busy(self) {
            let scan = self.scan_within(self.full_scan_after()).await?;
            if !is_busy(self) {
                self.assign(&scan);
                return Ok(());
            }
        }
        self.save_due = Some(SaveDue { next: Instant::now() + LULL, ..due });
        Ok(())
    }

    /// Takes a checkpoint now, by a full scan. A run with no workspace has nothing to save.
    pub(super) async fn save(&mut self) -> Result<()> {
        self.save_within(Duration::ZERO).await
    }

    /// Takes the checkpoint of the steps that have ended, in the middle of a turn.
    pub(super) async fn save_steps(&mut self) -> Result<()> {
        self.save_within(self.full_scan_after()).await
    }

    async fn save_within(&mut self, full_scan_after: Duration) -> Result<()> {
        if self.run().head.is_some() && !self.run().is_shelved && !self.is_on_host() {
            let scan = self.scan_within(full_scan_after).await?;
            self.assign(&scan);
        }
        Ok(())
    }

    /// Gives the checkpoint to the steps that have ended; the last that may have written carries the diff.
    fn assign(&mut self, scan: &Scan) {
        self.save_due = None;
        let is_writing = self.is_writing();
        let wrote = |action: &ActionStep| action.may_write() && action.has_ended();
        let writers: Vec<StepNumber> =
            self.actions.iter().filter(|(_, action)| wrote(action)).map(|(&number, _)| number).collect();
        if writers.is_empty() && is_writing {
            // Whatever changed is the work of the action that is still running.
            return;
        }
        if scan.head != scan.before {
            self.recorder.record(Event::Checkpoint(scan.head));
        }
        self.touched.extend(scan.effects.iter().take(FILES_NAMED).map(|effect| effect.path.to_string()));
        let is_open_action = |step: &Step| self.actions.get(&step.number).is_some_and(|action| !action.has_ended());
        let waiting = self.recorder.open_steps().filter(|step| step.checkpoint.is_none() && !is_open_action(step));
        let waiting: Vec<StepNumber> = waiting.map(|step| step.number).collect();
        let (first_writer, carrier) = (writers.first().copied(), writers.last().copied());
        let is_shared = !scan.effects.is_empty() && (writers.len() > 1 || is_writing);
        for number in waiting {
            let action = self.actions.remove(&number);
            action.iter().for_each(|action| {
                self.oversight.observe_action(action, action.may_write() && !scan.effects.is_empty())
            });
            // Steps before the first that may have written saw the files as they were.
            let is_earlier = first_writer.map_or(!scan.effects.is_empty(), |first| number < first);
            self.recorder.change_step(number, |step| {
                step.checkpoint = Some(if is_earlier { scan.before } else { scan.head }.checkpoint);
                step.shared_until = carrier.filter(|&carrier| is_shared && !is_earlier && number <= carrier);
                if let Some(action) = action.filter(ActionStep::may_write) {
                    step.summary = action.sentence(&own_effects(&action, &scan.effects, is_shared));
                }
                if Some(number) == carrier {
                    scan.mark(step);
                }
            });
        }
        if carrier.is_none() && !scan.effects.is_empty() {
            let summary = format!("Files changed outside any step. {}", narrate::changes(&scan.effects));
            let mut step = Step::new(StepKind::Edit, StepStatus::Ok, crate::text::one_line(&summary, 160));
            scan.mark(&mut step);
            self.add_step(step);
        }
    }
}

/// In a shared checkpoint, only an edit can be credited, and only with the files that it named.
fn own_effects(action: &ActionStep, effects: &[FileEffect], is_shared: bool) -> Vec<FileEffect> {
    let is_named = |effect: &FileEffect| {
        action.action.kind != ActionKind::Command && action.action.paths.contains(&effect.path.to_string())
    };
    effects.iter().filter(|effect| !is_shared || is_named(effect)).cloned().collect()
}
