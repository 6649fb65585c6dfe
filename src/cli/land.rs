//! `land`: the accept queue.

use std::process::ExitCode;

use serde_json::json;

use super::output;
use super::session::Session;
use crate::problem::{Problem, Result};
use crate::protocol::{Command, Reply, expect_reply};
use crate::run::{CommitWishes, LandStatus, passed_over};

#[derive(clap::Args)]
pub struct LandArguments {
    /// In this order, except that a run follows those that it builds on; by default all that are ready, but only the best of a run's attempts and forks
    runs: Vec<String>,
    /// Only show the order, and what is known to be in the way
    #[arg(long)]
    dry_run: bool,
    /// Also commit each run's changes on your current branch
    #[arg(long)]
    commit: bool,
    /// The commit's message, when you name one run
    #[arg(long, short, requires = "commit")]
    message: Option<String>,
    /// Skip your pre-commit and commit-msg hooks
    #[arg(long, requires = "commit")]
    no_verify: bool,
    /// Keep each agent's separate commits instead of making one
    #[arg(long, requires = "commit")]
    keep_commits: bool,
}

pub async fn land(session: &mut Session, arguments: LandArguments) -> Result<ExitCode> {
    let LandArguments { runs: names, dry_run, commit, message, no_verify, keep_commits } = arguments;
    if message.is_some() && names.len() != 1 {
        let remedy = "Name one run, or leave the message out, and each commit gets its agent's.";
        return Err(Problem::usage("--message is for the commit of a single run", remedy));
    }
    let commit = commit.then_some(CommitWishes { message, no_verify, keep_commits });
    let mut runs = Vec::new();
    for name in &names {
        runs.push(session.find(name).await?.id);
    }
    let project = session.project().await?;
    let results = expect_reply!(session.client.call(Command::Land { project, runs, dry_run, commit }).await?, Reply::LandResults(results) => results)?;
    let open = if names.is_empty() { session.runs(false).await? } else { Vec::new() };
    let passed_over = passed_over(&open.iter().collect::<Vec<_>>(), &results);
    let lines = results
        .iter()
        .map(|result| format!("{} {}: {}", result.status.mark(), result.name, result.summary.replace('\n', "\n    ")));
    match lines.collect::<Vec<_>>().join("\n") {
        text if !text.is_empty() || session.json => session.print(&json!(results), &text),
        _ if passed_over.is_empty() => output::note("No run is ready with changes to land."),
        _ => {}
    }
    for (name, chosen) in passed_over.iter().map(|(run, chosen)| (run.name(), chosen.name())) {
        output::note(&format!("Passed over {name}, an alternative to {chosen}. `foredeck land {name}` takes it."));
    }
    Ok(ExitCode::from(u8::from(results.iter().any(|result| result.status == LandStatus::Held))))
}
