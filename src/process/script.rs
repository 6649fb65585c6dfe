//! Shell commands that run one after another in the background, and report their output as it comes.

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

use super::{Launcher, describe_exit};

const LONGEST_LINE: u64 = 4096;

pub enum ScriptEvent {
    Began(String),
    Printed(String),
    /// Says how the last command that began went wrong, if it did.
    Ended(Option<String>),
}

pub struct Script {
    events: mpsc::Receiver<ScriptEvent>,
    task: JoinHandle<()>,
}

impl Script {
    /// Stops at the first command that fails, or takes longer than `patience`.
    pub fn start(launcher: Launcher, commands: Vec<String>, patience: Duration) -> Self {
        let (sender, events) = mpsc::channel(256);
        let task = tokio::spawn(async move {
            let mut failure = None;
            for command in commands {
                if failure.is_none() && sender.send(ScriptEvent::Began(command.clone())).await.is_ok() {
                    failure = run(&launcher, &command, patience, &sender).await;
                }
            }
            let _ = sender.send(ScriptEvent::Ended(failure)).await;
        });
        Self { events, task }
    }

    /// Safe to cancel.
    pub async fn next(&mut self) -> ScriptEvent {
        self.events.recv().await.unwrap_or_else(|| ScriptEvent::Ended(Some("it was stopped".to_owned())))
    }

    /// No process of it is left afterwards.
    pub async fn stop(self) {
        drop(self.events);
        let _ = self.task.await;
    }
}

async fn run(
    launcher: &Launcher,
    command: &str,
    patience: Duration,
    events: &mpsc::Sender<ScriptEvent>,
) -> Option<String> {
    let arguments = ["-c", r#"exec "$1" -c "$0" 2>&1"#, command, &launcher.shell];
    let mut process = match launcher.spawn(Path::new("/bin/sh"), &arguments, Stdio::null()) {
        Ok(process) => process,
        Err(problem) => return Some(problem.cause),
    };
    let mut output = BufReader::new(process.child.stdout.take()?);
    let work = async {
        let mut line = Vec::new();
        while (&mut output).take(LONGEST_LINE).read_until(b'\n', &mut line).await.is_ok_and(|read| read > 0) {
            let _ = events.send(ScriptEvent::Printed(String::from_utf8_lossy(&line).into_owned())).await;
            line.clear();
        }
        process.wait().await
    };
    let failure = tokio::select! {
        status = work => (!status.is_some_and(|status| status.success())).then(|| describe_exit(status)),
        () = tokio::time::sleep(patience) => Some(format!("no end after {} s", patience.as_secs())),
        () = events.closed() => None,
    };
    process.end().await;
    failure
}
