//! The project's `setup` and `teardown` commands, in a run's workspace.

use std::time::Duration;

use tokio::time::Instant;

use super::Runner;
use crate::config::{PROJECT_FILE, ProjectSettings};
use crate::journal::Durability;
use crate::problem::{Problem, Result};
use crate::process::{Script, ScriptEvent};
use crate::run::{Event, Head, Note, Preparation, State, Step, StepKind, StepNumber, StepStatus};
use crate::text::{cut_middle, name_some, one_line, printable};
use crate::workspace::Writer;

const SETTING_UP: &str = "Setting up the workspace";
const TEARING_DOWN: &str = "Tearing down the workspace";
const SETUP_PATIENCE: Duration = Duration::from_secs(3600);
/// An accept or a discard waits for it.
const TEARDOWN_PATIENCE: Duration = Duration::from_secs(120);
const OUTPUT_KEPT: usize = 64 << 10;
const PROGRESS_INTERVAL: Duration = Duration::from_millis(250);

/// A script, and the step that shows it.
pub struct Chore {
    pub script: Script,
    pub step: StepNumber,
    began: Instant,
    command: String,
    /// The first output goes to the step as it comes, and the last when the script ends.
    shown: usize,
    tail: String,
}

pub struct Preparing {
    pub chore: Chore,
    clean: Head,
    reported: Instant,
}

impl Runner {
    pub(super) fn project_settings(&self) -> Result<ProjectSettings> {
        ProjectSettings::load(&self.hub.folders, &self.run().assignment.project)
    }

    pub(super) fn begin_chore(&mut self, script: Script, summary: &str) -> Chore {
        let step = self.add_step(Step::new(StepKind::Other, StepStatus::Running, summary));
        Chore { script, step, began: Instant::now(), command: String::new(), shown: 0, tail: String::new() }
    }

    /// Gives the outcome once the script has ended.
    pub(super) fn follow_chore(&mut self, chore: &mut Chore, event: ScriptEvent) -> Option<Result<(), String>> {
        let text = match event {
            ScriptEvent::Began(command) => {
                chore.command = one_line(&command, 80);
                format!("$ {command}\n")
            }
            ScriptEvent::Printed(line) => line,
            ScriptEvent::Ended(failure) => {
                return Some(failure.map_or(Ok(()), |it| Err(format!("`{}` gave {it}", chore.command))));
            }
        };
        chore.tail.push_str(&text);
        if chore.shown < OUTPUT_KEPT {
            chore.shown += text.len();
            self.recorder.add_text(chore.step, &text);
        }
        if chore.tail.len() > 8000 {
            chore.tail.drain(..chore.tail.floor_char_boundary(chore.tail.len() - 4000));
        }
        None
    }

    /// Stops the script if it still runs, and gives the last that it printed.
    pub(super) async fn end_chore(&mut self, chore: Chore, status: StepStatus, summary: &str) -> String {
        chore.script.stop().await;
        if chore.shown >= OUTPUT_KEPT {
            self.recorder.add_text(chore.step, &format!("\n[…]\n{}", chore.tail));
        }
        let (summary, milliseconds) = (one_line(summary, 200), Some(chore.began.elapsed().as_millis() as u64));
        self.recorder.change_step(chore.step, |step| {
            (step.status, step.summary, step.milliseconds) = (status, summary, milliseconds)
        });
        printable(&chore.tail)
    }

    /// What was installed and built no longer fits the files.
    pub(super) fn outdate_preparation(&mut self) {
        if self.run().preparation == Preparation::Done {
            self.recorder.record(Event::Prepared(Preparation::Due));
        }
    }

    pub(super) fn is_preparation_due(&self) -> bool {
        match self.run().preparation {
            Preparation::Done => false,
            Preparation::Failed(files) => Some(files) != self.files(),
            _ => true,
        }
    }

    /// Says whether the agent and the verifiers must wait for the set-up.
    pub(super) async fn prepare(&mut self) -> Result<bool> {
        if self.preparing.is_some() || !self.is_preparation_due() || !self.is_workspace_idle() {
            return Ok(self.preparing.is_some());
        }
        // A broken file is reported when a run starts, and makes every action ask.
        let commands = self.project_settings().map(|settings| settings.setup).unwrap_or_default();
        if commands.is_empty() {
            if self.run().preparation == Preparation::TornDown {
                self.recorder.record(Event::Prepared(Preparation::Untried));
            }
            return Ok(false);
        }
        self.save().await?;
        let clean = self.head()?;
        self.recorder.record(Event::Verifying(Some(clean)));
        self.recorder.flush(Durability::Streamed).await?;
        let script = Script::start(self.chore_launcher()?, commands, SETUP_PATIENCE);
        let chore = self.begin_chore(script, SETTING_UP);
        self.preparing = Some(Preparing { chore, clean, reported: Instant::now() });
        Ok(true)
    }

    pub(super) async fn hear_preparation(&mut self, event: ScriptEvent) -> Result<()> {
        let Some(mut preparing) = self.preparing.take() else { return Ok(()) };
        let is_due = matches!(event, ScriptEvent::Began(_)) || preparing.reported.elapsed() > PROGRESS_INTERVAL;
        let Some(outcome) = self.follow_chore(&mut preparing.chore, event) else {
            if is_due {
                let last = preparing.chore.tail.lines().rev().find(|line| !line.trim().is_empty()).unwrap_or_default();
                self.recorder.record(Event::Activity(Some(format!("Setting up: {}", one_line(last, 80)))));
                preparing.reported = Instant::now();
            }
            self.preparing = Some(preparing);
            return Ok(());
        };
        let Err(failure) = outcome else {
            self.close_preparation(preparing, StepStatus::Ok, "Set up the workspace").await?;
            self.recorder.record(Event::Prepared(Preparation::Done));
            return Ok(());
        };
        let output =
            self.close_preparation(preparing, StepStatus::Failed, &format!("The set-up failed: {failure}")).await?;
        let cause = format!("the set-up failed: {failure}\n{}", cut_middle(output.trim(), 1500));
        // Later on, or in a fork, the likely reason is code that does not build, which is the agent's to mend.
        if self.run().preparation == Preparation::Untried
            && self.run().calls == 0
            && self.run().assignment.fork.is_none()
        {
            self.recorder.record(Event::Prepared(Preparation::Due));
            let remedy = format!(
                "Install what is missing, or correct `setup` in {PROJECT_FILE} and run `foredeck trust`; then resume. \
                 If it fails again, the agent is told and starts anyway."
            );
            self.enter(State::Failed, Some(Problem::new(cause, remedy)));
        } else {
            self.recorder.record(Event::Prepared(Preparation::Failed(self.head()?.files)));
            self.recorder.record(Event::Queued(Note {
                text: format!("In your workspace, {cause}"),
                step: None,
                can_wait: true,
            }));
        }
        Ok(())
    }

    pub(super) async fn stop_preparation(&mut self) -> Result<()> {
        match self.preparing.take() {
            Some(preparing) => {
                self.close_preparation(preparing, StepStatus::Failed, "The set-up was stopped").await.map(drop)
            }
            None => Ok(()),
        }
    }

    /// What it wrote is no work of the run's: new files stay but are ignored, and changed ones are put back.
    async fn close_preparation(&mut self, preparing: Preparing, status: StepStatus, summary: &str) -> Result<String> {
        let Preparing { chore, clean, .. } = preparing;
        let step = chore.step;
        let output = self.end_chore(chore, status, summary).await;
        self.recorder.record(Event::Activity(None));
        let ignored = self.in_workspace(move |workspace| workspace.ignore_new(clean)).await?;
        if !ignored.is_empty() {
            let ignored: Vec<_> = ignored.iter().map(|path| path.display()).collect();
            self.recorder.add_text(step, &format!("\nNow ignored in this workspace: {}", name_some(&ignored, 20)));
        }
        self.set_aside_output(clean, Writer::SetUp).await.map(|_| output)
    }

    /// After a crash: ends the step of a set-up or teardown, and sets aside what it or the checks wrote.
    pub(super) async fn recover_from_script(&mut self) -> Result<()> {
        let Some(clean) = self.run().verifying.filter(|_| self.has_files()) else { return Ok(()) };
        let is_chore = |step: &&Step| [SETTING_UP, TEARING_DOWN].contains(&&*step.summary);
        for number in self.recorder.open_steps().filter(is_chore).map(|step| step.number).collect::<Vec<_>>() {
            self.recorder.change_step(number, |step| {
                (step.status, step.summary) = (StepStatus::Failed, format!("{}: cut off", step.summary))
            });
        }
        self.set_aside_output(clean, Writer::Unknown).await.map(drop)
    }

    /// A failure is shown, and holds up nothing.
    pub(super) async fn tear_down(&mut self) {
        let commands = self.project_settings().map(|settings| settings.teardown).unwrap_or_default();
        let is_due = !commands.is_empty() && self.has_files() && self.run().preparation != Preparation::TornDown;
        let Some(launcher) = is_due.then(|| self.chore_launcher().ok()).flatten() else { return };
        // It runs even if the files cannot be saved, since what it ends lies outside them.
        let clean = self.save().await.and_then(|()| self.head()).ok();
        self.recorder.record(Event::Verifying(clean));
        let _ = self.recorder.flush(Durability::Streamed).await;
        let mut chore = self.begin_chore(Script::start(launcher, commands, TEARDOWN_PATIENCE), TEARING_DOWN);
        let outcome = loop {
            let event = chore.script.next().await;
            if let Some(outcome) = self.follow_chore(&mut chore, event) {
                break outcome;
            }
        };
        match outcome {
            Ok(()) => self.end_chore(chore, StepStatus::Ok, "Tore down the workspace").await,
            Err(failure) => self.end_chore(chore, StepStatus::Failed, &format!("The teardown failed: {failure}")).await,
        };
        self.recorder.record(Event::Prepared(Preparation::TornDown));
        if let Some(clean) = clean
            && let Err(problem) = self.set_aside_output(clean, Writer::Teardown).await
        {
            let summary = format!("What the teardown wrote was not set aside: {}", problem.cause);
            self.add_step(Step::new(StepKind::Other, StepStatus::Failed, one_line(&summary, 200)));
            self.recorder.record(Event::Verifying(None));
        }
    }
}
