//! The project's `teardown` commands, which a run waits for before its workspace goes.

use std::time::Duration;

use futures::future::OptionFuture;

use super::crossings;
use super::parts::Parts;
use super::scripts::Running;
use crate::process::Launcher;
use crate::run::{Author, Event, Preparation, ScriptKind, StepStatus};
use crate::sandbox::Sandbox;
use crate::text::one_line;

/// An accept or a discard waits for it.
const PATIENCE: Duration = Duration::from_secs(120);

/// Runs to its end. A failure is shown, and holds up nothing.
pub async fn tear_down(parts: &mut Parts) {
    let Parts { recorder, files, actions, surroundings, .. } = parts;
    let commands = surroundings.project_settings(recorder.run()).map(|settings| settings.teardown).unwrap_or_default();
    let is_due = !commands.is_empty() && files.exist() && recorder.run().preparation != Preparation::TornDown;
    let assignment = &recorder.run().assignment;
    if !is_due || assignment.is_reviewer || assignment.host.is_some() || surroundings.environment().is_none() {
        return;
    }
    // It runs even if the files cannot be saved, since what it ends lies outside them.
    let lent = files.lend(recorder, actions, ScriptKind::Teardown).await;
    let lease = lent.map_or_else(|_| files.share(ScriptKind::Teardown), |(lease, _)| lease);
    match surroundings.script_launcher(recorder.run(), lease) {
        Ok(launcher) => run(parts, launcher, commands).await,
        Err(problem) => report_failure(parts, "The teardown could not start", &problem.cause),
    }
    if let Err(problem) = parts.files.take_back(&mut parts.recorder).await {
        report_failure(parts, "What the teardown wrote was not set aside", &problem.cause);
    }
}

fn report_failure(parts: &mut Parts, what: &str, cause: &str) {
    parts.recorder.report(StepStatus::Failed, one_line(&format!("{what}: {cause}"), 200));
}

async fn run(parts: &mut Parts, launcher: Launcher, commands: Vec<String>) {
    let step = (Author::Teardown, "Tearing down the workspace");
    let mut running = Running::start(&mut parts.recorder, step, launcher, commands, PATIENCE);
    let (status, summary) = loop {
        tokio::select! {
            event = running.next() => match running.follow(&mut parts.recorder, event) {
                Some(Ok(())) => break (StepStatus::Ok, "Tore down the workspace".to_owned()),
                Some(Err(failure)) => break (StepStatus::Failed, format!("The teardown failed: {failure}")),
                None => {}
            },
            // The run's task is busy with this, so it could not take the user's decision.
            Some(Some(crossing)) = OptionFuture::from(parts.surroundings.sandbox().map(Sandbox::next_crossing)) => {
                crossings::hear(parts, crossing, false).await
            }
        }
    };
    running.end(&mut parts.recorder, status, &summary).await;
    parts.recorder.record(Event::Prepared(Preparation::TornDown));
}
