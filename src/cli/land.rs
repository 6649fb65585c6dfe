//! `land`: the accept queue.

use std::process::ExitCode;

use serde_json::json;

use super::output;
use super::session::Session;
use crate::problem::Result;
use crate::protocol::{Command, Reply, expect_reply};
use crate::run::LandStatus;

pub async fn land(session: &mut Session, names: Vec<String>, dry_run: bool) -> Result<ExitCode> {
    let mut runs = Vec::new();
    for name in &names {
        runs.push(session.find(name).await?.id);
    }
    let project = session.project().await?;
    let results = expect_reply!(session.client.call(Command::Land { project, runs, dry_run }).await?, Reply::LandResults(results) => results)?;
    let lines = results
        .iter()
        .map(|result| format!("{} {}: {}", result.status.mark(), result.name, result.summary.replace('\n', "\n    ")));
    match lines.collect::<Vec<_>>().join("\n") {
        text if text.is_empty() && !session.json => output::note("No run is ready with changes to land."),
        text => session.print(&json!(results), &text),
    }
    Ok(ExitCode::from(u8::from(results.iter().any(|result| result.status == LandStatus::Held))))
}
