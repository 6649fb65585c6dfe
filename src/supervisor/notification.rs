//! The user's `notify_command`, which hears when a run needs them, is ready or has failed.

use std::process::Stdio;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use tokio::time::sleep;

use super::hub::{FAREWELL, Hub};
use crate::config::Settings;
use crate::process::{Environment, Group};
use crate::run::{RequestId, Run, State};

const PATIENCE: Duration = Duration::from_secs(30);

/// What the user has been told of.
#[derive(PartialEq, Eq)]
pub struct Announced {
    request: Option<RequestId>,
    phase: State,
    problem: Option<String>,
}

impl Announced {
    pub fn of(run: &Run) -> Self {
        let (request, problem) = (run.requests.iter().map(|request| request.id).max(), run.problem.clone());
        Self { request, phase: run.phase, problem: problem.map(|problem| problem.cause) }
    }
}

async fn deliver(command: &str, environment: &Environment, event: &Value) -> std::io::Result<()> {
    let mut child = tokio::process::Command::new("/bin/sh")
        .args(["-c", command])
        .env_clear()
        .envs(&environment.0)
        .current_dir(event["project"].as_str().unwrap_or("/"))
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .process_group(0)
        .spawn()?;
    let group = Group::led_by(&child);
    if let Some(mut input) = child.stdin.take() {
        // A command need not read it.
        let _ = input.write_all(format!("{event}\n").as_bytes()).await;
    }
    let status = child.wait().await?;
    // What it has left in the background, such as a sound, may finish.
    group.into_iter().for_each(Group::release);
    if status.success() { Ok(()) } else { Err(std::io::Error::other(status.to_string())) }
}

/// Called once the journal has the news, so that the command can ask about it.
pub fn announce(hub: &Hub, run: &Run, told: &Announced, environment: Option<&Environment>) {
    // A stopped run's files may have changed too, which can end a conflict that holds its children.
    if *told != Announced::of(run) || !run.phase.is_active() {
        hub.post(run);
    }
    let Some(environment) = environment else { return };
    let opened = run.requests.iter().filter(|request| Some(request.id) > told.request);
    let mut news: Vec<_> =
        opened.map(|request| (request.kind().to_owned(), request.summary.as_str(), Some(request.id))).collect();
    if run.phase != told.phase
        && !(run.assignment.is_reviewer && run.phase == State::Ready)
        && matches!(run.phase, State::Ready | State::Failed)
    {
        news.push((run.phase.to_string(), run.now(), None));
    }
    if news.is_empty() {
        return;
    }
    let Some(command) = Settings::load(&hub.folders).ok().and_then(|settings| settings.notify_command) else {
        return;
    };
    for (kind, summary, request) in news {
        let (name, project, state) = (run.name(), &run.assignment.project, run.state());
        let event =
            json!({"event": kind, "run": name, "project": project, "state": state, "summary": summary, "id": request});
        let (command, environment, keep_alive) = (command.clone(), environment.clone(), hub.keep_alive());
        // An exiting supervisor waits a moment for this to be dropped.
        let mut farewell = hub.farewell.subscribe();
        tokio::spawn(async move {
            let exit = async {
                let _ = farewell.changed().await;
                sleep(FAREWELL / 2).await
            };
            tokio::select! {
                delivered = deliver(&command, &environment, &event) => {
                    delivered.unwrap_or_else(|error| tracing::warn!("notify_command failed: {error}"))
                }
                () = sleep(PATIENCE) => tracing::warn!("notify_command was ended after {} s", PATIENCE.as_secs()),
                () = exit => tracing::warn!("notify_command was ended with the supervisor"),
            }
            drop((keep_alive, farewell));
        });
    }
}
