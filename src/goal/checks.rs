//! Runs a goal's commands in the workspace.

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::sync::oneshot;

use crate::process::{Launcher, describe_exit};
use crate::run::CheckResult;
use crate::text::cut_middle;

const OUTPUT_LIMIT: usize = 32 << 10;

pub struct CheckRun {
    pub result: CheckResult,
    pub output: String,
}

/// Gives nothing if `stop` fires or is dropped first. Either way no process is left on return.
pub async fn run_checks(
    launcher: Launcher,
    commands: Vec<String>,
    patience: Duration,
    mut stop: oneshot::Receiver<()>,
) -> Option<Vec<CheckRun>> {
    let mut runs = Vec::new();
    for command in commands {
        // The outer shell joins the two streams, so that errors keep their place in the output.
        let arguments = ["-c", "exec /bin/sh -c \"$0\" 2>&1", &command];
        let (passed, outcome, output) = match launcher.spawn(Path::new("/bin/sh"), &arguments, Stdio::null()) {
            Err(problem) => (false, "could not start".to_owned(), problem.to_string()),
            Ok(mut process) => {
                let reading = tokio::spawn(read_capped(process.child.stdout.take()?));
                let exit = tokio::select! {
                    exit = tokio::time::timeout(patience, process.wait()) => Some(exit),
                    _ = &mut stop => None,
                };
                process.end().await;
                let (passed, outcome) = match exit? {
                    Ok(exit) if exit.is_some_and(|exit| exit.success()) => (true, "passed".to_owned()),
                    Ok(exit) => (false, describe_exit(exit)),
                    Err(_) => (false, format!("timed out after {} s", patience.as_secs())),
                };
                let output = tokio::time::timeout(Duration::from_secs(2), reading).await;
                (passed, outcome, output.ok().and_then(Result::ok).unwrap_or_default())
            }
        };
        runs.push(CheckRun { result: CheckResult { command, passed, outcome }, output });
    }
    Some(runs)
}

async fn read_capped(mut stream: impl AsyncRead + Unpin) -> String {
    let mut bytes = Vec::new();
    while let Ok(1..) = stream.read_buf(&mut bytes).await {
        if bytes.len() > OUTPUT_LIMIT * 8 {
            bytes.drain(OUTPUT_LIMIT..bytes.len() - OUTPUT_LIMIT);
        }
    }
    cut_middle(&String::from_utf8_lossy(&bytes), OUTPUT_LIMIT)
}
