//! `import`, and its picker.

use std::io::IsTerminal;
use std::path::PathBuf;

use clap::Args;
use serde_json::json;

use super::session::Session;
use super::{json, output};
use crate::problem::{FileContext, Problem, Result};
use crate::protocol::{Command, Reply, expect_reply};
use crate::text::{age, one_line};
use crate::trajectory::RecentLog;

#[derive(Args)]
pub struct ImportArguments {
    /// A SWE-agent, mini-swe-agent, OpenHands, Claude Code, Codex or ATIF file. Without one, choose among this
    /// project's recent Claude Code and Codex logs
    file: Option<PathBuf>,
    /// The run's name; further runs in the file are numbered after it
    #[arg(long)]
    name: Option<String>,
    /// Keep reading as the file grows, in the background, until the run is paused
    #[arg(long, short)]
    follow: bool,
    /// Only list the recent logs
    #[arg(long, conflicts_with_all = ["file", "name", "follow"])]
    list: bool,
}

pub async fn import(session: &mut Session, arguments: ImportArguments) -> Result<()> {
    let ImportArguments { file, name, follow, list } = arguments;
    let project = session.project().await?;
    let file = match file {
        Some(file) => file.canonicalize().at("read", &file)?,
        None => {
            let reply = session.client.call(Command::RecentLogs { project: project.clone() }).await?;
            let logs = expect_reply!(reply, Reply::RecentLogs(logs) => logs)?;
            if list {
                print_logs(session, &logs);
                return Ok(());
            }
            pick(session, logs)?
        }
    };
    if file.to_str().is_none() {
        return Err(Problem::new(format!("the path {} is not UTF-8", file.display()), "Rename the file."));
    }
    let reply = session.client.call(Command::Import { project, file, name: name.unwrap_or_default(), follow }).await?;
    let (runs, notes) = expect_reply!(reply, Reply::Imported { runs, notes } => (runs, notes))?;
    let value = match &runs[..] {
        [run] => json::run(run),
        runs => runs.iter().map(json::run).collect(),
    };
    session.print(&value, &runs.iter().map(|run| run.name()).collect::<Vec<_>>().join("\n"));
    notes.iter().for_each(|note| output::note(&format!("note: {note}")));
    if let Some(run) = runs.last().filter(|_| follow) {
        output::note(&format!("Following the file in the background. `foredeck pause {}` stops that.", run.name()));
    }
    Ok(())
}

pub fn cells(log: &RecentLog) -> Vec<String> {
    let ago = age(crate::process::now().saturating_sub(log.modified));
    vec![log.agent.clone(), format!("{ago} ago"), one_line(&log.task, 60)]
}

fn print_logs(session: &Session, logs: &[RecentLog]) {
    if session.json {
        output::json(&json!(logs));
    } else if logs.is_empty() {
        output::note("Claude Code and Codex have no logs of this project.");
    } else {
        output::table(
            &logs.iter().map(|log| [cells(log), vec![log.file.display().to_string()]].concat()).collect::<Vec<_>>(),
        );
    }
}

/// Asks on stderr, which leaves stdout to the run's name.
fn pick(session: &Session, mut logs: Vec<RecentLog>) -> Result<PathBuf> {
    if logs.is_empty() {
        return Err(Problem::usage("Claude Code and Codex have no logs of this project", "Name the file to import."));
    }
    if session.json || !std::io::stdin().is_terminal() {
        return Err(Problem::usage("no file was given", "Name one. `foredeck import --list` shows the recent logs."));
    }
    let rows: Vec<_> =
        (1..).zip(&logs).map(|(number, log)| [vec![format!("{number:>2}")], cells(log)].concat()).collect();
    crate::text::columns(&rows).iter().for_each(|row| output::note(row));
    eprint!("Import which? [1] ");
    let mut answer = String::new();
    let has_answered = std::io::stdin().read_line(&mut answer).is_ok_and(|length| length > 0);
    let number = if has_answered && answer.trim().is_empty() { Some(1) } else { answer.trim().parse::<usize>().ok() };
    let wrong = Problem::usage("no log was chosen", format!("Type a number from 1 to {}.", logs.len()));
    number
        .filter(|number| (1..=logs.len()).contains(number))
        .map(|number| logs.swap_remove(number - 1).file)
        .ok_or(wrong)
}
