//! The project's `setup`, `preview` and `teardown` commands, in a run's workspace.

mod preview;
mod running;

use std::time::Duration;

use futures::future::OptionFuture;
use tokio::time::Instant;

use super::surroundings::Surroundings;
use crate::config::PROJECT_FILE;
use crate::problem::{Problem, Result};
use crate::process::{Launcher, ScriptEvent};
use crate::run::{Author, Event, Preparation, Run, State, StepStatus};
use crate::supervisor::files::Files;
use crate::supervisor::recorder::Recorder;
use crate::text::{cut_middle, name_some, one_line};
use preview::Preview;
pub use running::Running;

pub const SETUP_PATIENCE: Duration = Duration::from_secs(3600);
/// A quicker set-up is not worth a spare workspace.
const SLOW_SETUP: Duration = Duration::from_secs(3);
const PROGRESS_INTERVAL: Duration = Duration::from_millis(250);

#[derive(Default)]
pub struct Scripts {
    setup: Option<Setup>,
    /// The command of a preview that was asked for, and may be waiting for the set-up.
    wanted_preview: Option<String>,
    preview: Option<Preview>,
    /// The user has said that they are editing, so what is written is theirs and not the preview's.
    is_editing: bool,
    wants_spare: bool,
}

struct Setup {
    running: Running,
    reported: Instant,
}

pub enum ScriptNews {
    Setup(ScriptEvent),
    Preview(ScriptEvent),
}

/// The commands that must run before the agent, the checks or a preview do.
/// A broken settings file is reported when a run starts, and makes every action ask.
pub fn due_setup(run: &Run, surroundings: &Surroundings) -> Vec<String> {
    let is_due = match run.preparation {
        // It runs nothing.
        _ if run.assignment.is_reviewer => false,
        Preparation::Done => false,
        Preparation::Failed(files) => Some(files) != run.head.map(|head| head.files),
        Preparation::Untried | Preparation::Due | Preparation::TornDown => true,
    };
    is_due.then(|| surroundings.project_settings(run).ok()).flatten().map(|settings| settings.setup).unwrap_or_default()
}

impl Scripts {
    pub fn is_setting_up(&self) -> bool {
        self.setup.is_some()
    }

    /// For a run that has used the project's spare workspace up.
    pub fn ask_for_spare(&mut self) {
        self.wants_spare = true;
    }

    /// Whether the project is slow enough to set up that its next run should find a spare workspace.
    pub fn take_wish_for_spare(&mut self) -> bool {
        std::mem::take(&mut self.wants_spare)
    }

    pub fn wants_preview(&self) -> bool {
        self.wanted_preview.is_some()
    }

    pub fn is_previewing(&self) -> bool {
        self.preview.is_some()
    }

    pub fn is_editing(&self) -> bool {
        self.is_editing
    }

    pub fn set_editing(&mut self, is_editing: bool) {
        self.is_editing = is_editing;
    }

    /// Whether the preview should have the workspace while the run is stopped.
    pub fn claims_workspace(&self) -> bool {
        self.is_previewing() && !self.is_editing
    }

    /// Nothing if no script is running. Safe to cancel.
    pub async fn next(&mut self) -> Option<ScriptNews> {
        let setup = OptionFuture::from(self.setup.as_mut().map(|setup| setup.running.next()));
        let preview = OptionFuture::from(self.preview.as_mut().map(Preview::next));
        tokio::select! {
            Some(event) = setup => Some(ScriptNews::Setup(event)),
            Some(event) = preview => Some(ScriptNews::Preview(event)),
            else => None,
        }
    }

    pub async fn hear(&mut self, recorder: &mut Recorder, files: &mut Files, news: ScriptNews) -> Result<()> {
        match news {
            ScriptNews::Setup(event) => self.hear_setup(recorder, files, event).await,
            ScriptNews::Preview(event) => {
                match self.preview.as_mut().and_then(|preview| preview.follow(recorder, event)) {
                    Some(Ok(())) => self.end_preview(recorder, files, StepStatus::Ok, "The preview ended").await,
                    Some(Err(failure)) => {
                        self.end_preview(recorder, files, StepStatus::Failed, &format!("The preview failed: {failure}"))
                            .await
                    }
                    None => Ok(()),
                }
            }
        }
    }

    pub fn start_setup(&mut self, recorder: &mut Recorder, launcher: Launcher, commands: Vec<String>) {
        let running =
            Running::start(recorder, (Author::Setup, "Setting up the workspace"), launcher, commands, SETUP_PATIENCE);
        self.setup = Some(Setup { running, reported: Instant::now() });
    }

    async fn hear_setup(&mut self, recorder: &mut Recorder, files: &mut Files, event: ScriptEvent) -> Result<()> {
        let Some(setup) = &mut self.setup else { return Ok(()) };
        let is_due = matches!(event, ScriptEvent::Began(_)) || setup.reported.elapsed() > PROGRESS_INTERVAL;
        match setup.running.follow(recorder, event) {
            None if is_due => {
                recorder
                    .record(Event::Activity(Some(format!("Setting up: {}", one_line(setup.running.last_line(), 80)))));
                setup.reported = Instant::now();
            }
            None => {}
            Some(Ok(())) => {
                self.wants_spare |= recorder.run().calls == 0 && setup.running.elapsed() >= SLOW_SETUP;
                self.end_setup(recorder, files, StepStatus::Ok, "Set up the workspace").await?;
                recorder.record(Event::Prepared(Preparation::Done));
            }
            Some(Err(failure)) => {
                let output = self
                    .end_setup(recorder, files, StepStatus::Failed, &format!("The set-up failed: {failure}"))
                    .await?;
                self.forget_wanted_preview(recorder);
                report_failed_setup(
                    recorder,
                    format!("the set-up failed: {failure}\n{}", cut_middle(output.trim(), 1500)),
                )?;
            }
        }
        Ok(())
    }

    pub async fn stop_setup(&mut self, recorder: &mut Recorder, files: &mut Files) -> Result<()> {
        if self.is_setting_up() {
            self.forget_wanted_preview(recorder);
        }
        self.end_setup(recorder, files, StepStatus::Failed, "The set-up was stopped").await.map(drop)
    }

    /// What it wrote is no work of the run's: new files stay but are ignored, and changed ones are put back.
    /// Gives the last that it printed.
    async fn end_setup(
        &mut self,
        recorder: &mut Recorder,
        files: &mut Files,
        status: StepStatus,
        summary: &str,
    ) -> Result<String> {
        let Some(Setup { running, .. }) = self.setup.take() else { return Ok(String::new()) };
        let step = running.step();
        let output = running.end(recorder, status, summary).await;
        recorder.record(Event::Activity(None));
        let ignored = files.keep_installed().await?;
        if !ignored.is_empty() {
            let ignored: Vec<_> = ignored.iter().map(|path| path.display()).collect();
            recorder.add_text(step, &format!("\nNow ignored in this workspace: {}", name_some(&ignored, 20)));
        }
        files.take_back(recorder).await.map(|_| output)
    }

    /// The preview starts once the set-up has run. Its address is known at once.
    pub fn ask_for_preview(&mut self, recorder: &mut Recorder, command: String) {
        recorder.record(Event::Previewed(Some(format!("http://localhost:{}/", recorder.run().id.ports().start()))));
        self.wanted_preview = Some(command);
    }

    pub fn start_preview(&mut self, recorder: &mut Recorder, launcher: Launcher) {
        self.preview = self.wanted_preview.take().map(|command| Preview::start(recorder, launcher, command));
    }

    pub fn forget_wanted_preview(&mut self, recorder: &mut Recorder) {
        self.wanted_preview = None;
        if self.preview.is_none() && recorder.run().preview.is_some() {
            recorder.record(Event::Previewed(None));
        }
    }

    /// Also stops a set-up that runs only for the preview's sake.
    pub async fn stop_preview(&mut self, recorder: &mut Recorder, files: &mut Files) -> Result<()> {
        let stopped = if recorder.run().phase.is_active() { Ok(()) } else { self.stop_setup(recorder, files).await };
        self.end_preview(recorder, files, StepStatus::Ok, "Served a preview").await.and(stopped)
    }

    async fn end_preview(
        &mut self,
        recorder: &mut Recorder,
        files: &mut Files,
        status: StepStatus,
        summary: &str,
    ) -> Result<()> {
        if let Some(preview) = self.preview.take() {
            preview.end(recorder, status, summary).await;
        }
        self.forget_wanted_preview(recorder);
        files.take_back_from_preview(recorder).await
    }
}

fn report_failed_setup(recorder: &mut Recorder, cause: String) -> Result<()> {
    let run = recorder.run();
    // Later on, or in a fork, the likely reason is code that does not build, which is the agent's to mend.
    if run.phase.is_active()
        && run.preparation == Preparation::Untried
        && run.calls == 0
        && run.assignment.fork.is_none()
    {
        recorder.record(Event::Prepared(Preparation::Due));
        let remedy = format!(
            "Install what is missing, or correct `setup` in {PROJECT_FILE} and run `foredeck trust`; then resume. \
             If it fails again, the agent is told and starts anyway."
        );
        recorder.enter(State::Failed, Some(Problem::new(cause, remedy)));
    } else {
        recorder.record(Event::Prepared(Preparation::Failed(recorder.head()?.files)));
        recorder.queue_for_later(format!("In your workspace, {cause}"));
    }
    Ok(())
}
