//! A script that is running, and the step that shows its output.

use std::time::Duration;

use tokio::time::Instant;

use crate::process::{Launcher, Script, ScriptEvent};
use crate::run::{Author, Step, StepKind, StepNumber, StepStatus};
use crate::supervisor::recorder::Recorder;
use crate::text::{one_line, printable};

const OUTPUT_KEPT: usize = 64 << 10;

pub struct Running {
    script: Script,
    step: StepNumber,
    began: Instant,
    command: String,
    /// The first output goes to the step as it comes, and the last when the script ends.
    shown: usize,
    tail: String,
}

impl Running {
    pub fn start(
        recorder: &mut Recorder,
        (author, summary): (Author, &str),
        launcher: Launcher,
        commands: Vec<String>,
        patience: Duration,
    ) -> Self {
        let (script, step) = (
            Script::start(launcher, commands, patience),
            recorder.add_step(author, Step::new(StepKind::Other, StepStatus::Running, summary)),
        );
        Self { script, step, began: Instant::now(), command: String::new(), shown: 0, tail: String::new() }
    }

    pub fn step(&self) -> StepNumber {
        self.step
    }

    pub fn elapsed(&self) -> Duration {
        self.began.elapsed()
    }

    pub fn last_line(&self) -> &str {
        self.tail.lines().rev().find(|line| !line.trim().is_empty()).unwrap_or_default()
    }

    /// Safe to cancel.
    pub async fn next(&mut self) -> ScriptEvent {
        self.script.next().await
    }

    /// Once the script has ended, says how it failed, if it did.
    pub fn follow(&mut self, recorder: &mut Recorder, event: ScriptEvent) -> Option<Result<(), String>> {
        let text = match event {
            ScriptEvent::Began(command) => {
                self.command = one_line(&command, 80);
                format!("$ {command}\n")
            }
            ScriptEvent::Printed(line) => line,
            ScriptEvent::Ended(failure) => {
                return Some(failure.map_or(Ok(()), |it| Err(format!("`{}` gave {it}", self.command))));
            }
        };
        self.tail.push_str(&text);
        if self.shown < OUTPUT_KEPT {
            self.shown += text.len();
            recorder.add_text(self.step, &text);
        }
        if self.tail.len() > 8000 {
            self.tail.drain(..self.tail.floor_char_boundary(self.tail.len() - 4000));
        }
        None
    }

    /// Stops the script if it still runs, and gives the last that it printed.
    pub async fn end(self, recorder: &mut Recorder, status: StepStatus, summary: &str) -> String {
        self.script.stop().await;
        if self.shown >= OUTPUT_KEPT {
            recorder.add_text(self.step, &format!("\n[…]\n{}", self.tail));
        }
        let (summary, milliseconds) = (one_line(summary, 200), Some(self.began.elapsed().as_millis() as u64));
        recorder.change_step(self.step, |step| {
            (step.status, step.summary, step.milliseconds) = (status, summary, milliseconds)
        });
        printable(&self.tail)
    }
}
