//! `history` and `search`.

use std::path::PathBuf;

use clap::Args;
use serde_json::json;

use super::output;
use super::session::Session;
use crate::problem::Result;
use crate::protocol::{Command, Reply, expect_reply};
use crate::run::{AgentTotals, Hit, PastRun, totals_by_agent};
use crate::text::{age, duration};

#[derive(Args)]
pub struct SearchArguments {
    /// A step must hold all of them, in any case; quote a phrase
    #[arg(required = true)]
    words: Vec<String>,
    /// Every project's runs
    #[arg(long)]
    all: bool,
    /// The most hits to print
    #[arg(long, value_name = "N", default_value_t = 100)]
    limit: usize,
}

async fn scope(session: &mut Session, all: bool) -> Result<Option<PathBuf>> {
    if all { Ok(None) } else { session.project().await.map(Some) }
}

/// Names are unique only within a project.
fn full_name(project: &std::path::Path, name: &str, all: bool) -> String {
    project.file_name().filter(|_| all).map_or(name.to_owned(), |project| format!("{}/{name}", project.display()))
}

pub async fn search(session: &mut Session, SearchArguments { words, all, limit }: SearchArguments) -> Result<()> {
    let project = scope(session, all).await?;
    let reply = session.client.call(Command::Search { project, words, limit }).await?;
    let (hits, has_more) = expect_reply!(reply, Reply::Hits { hits, has_more } => (hits, has_more))?;
    if session.json {
        let value = |hit: &Hit| json!({"run": hit.run, "project": hit.project, "step": hit.step, "summary": hit.summary, "excerpt": hit.excerpt});
        output::json(&hits.iter().map(value).collect());
    } else if hits.is_empty() && !has_more {
        output::note("No run holds all of those words.");
    } else {
        let place = |hit: &Hit| if hit.step == 0 { "task".to_owned() } else { format!("step {}", hit.step) };
        let row = |hit: &Hit| vec![full_name(&hit.project, &hit.run, all), place(hit), hit.excerpt.clone()];
        output::table(&hits.iter().map(row).collect::<Vec<_>>());
    }
    if has_more {
        output::note(&format!("There are more than {limit}. Add a word, or raise --limit."));
    }
    Ok(())
}

pub async fn history(session: &mut Session, all: bool) -> Result<()> {
    let project = scope(session, all).await?;
    let runs = expect_reply!(session.client.call(Command::History { project }).await?, Reply::History(runs) => runs)?;
    let agents = totals_by_agent(&runs);
    if session.json {
        output::json(&json!({"runs": runs, "agents": agents}));
    } else if runs.is_empty() {
        output::note("No runs yet. Start one with `foredeck run TASK`, or read one in with `foredeck import FILE`.");
    } else {
        print_table("NAME AGENT AGE OUTCOME INTERVENTIONS COST TIME", runs.iter().map(|run| run_row(run, all)));
        output::line("");
        print_table("AGENT RUNS OUTCOMES MET INTERVENTIONS COST TIME", agents.iter().map(agent_row));
    }
    Ok(())
}

fn print_table(header: &str, rows: impl Iterator<Item = Vec<String>>) {
    output::table(&std::iter::once(header.split(' ').map(str::to_owned).collect()).chain(rows).collect::<Vec<_>>());
}

fn dollars(cost: Option<f64>) -> String {
    cost.map_or("-".to_owned(), |cost| format!("${cost:.2}"))
}

fn time(milliseconds: u64) -> String {
    if milliseconds == 0 { "-".to_owned() } else { duration(milliseconds) }
}

fn run_row(run: &PastRun, all: bool) -> Vec<String> {
    vec![
        full_name(&run.project, &run.name, all),
        run.agent.clone(),
        age(crate::process::now().saturating_sub(run.created)),
        run.outcome_label(),
        run.interventions.label(),
        dollars(run.cost),
        time(run.milliseconds),
    ]
}

fn agent_row(totals: &AgentTotals) -> Vec<String> {
    let outcomes: Vec<_> = totals.outcomes.iter().map(|(outcome, runs)| format!("{runs} {outcome}")).collect();
    let is_partial = (1..totals.runs).contains(&totals.costed_runs);
    let coverage = if is_partial { format!(" ({} of {})", totals.costed_runs, totals.runs) } else { String::new() };
    vec![
        totals.agent.clone(),
        totals.runs.to_string(),
        outcomes.join(", "),
        totals.verified.to_string(),
        totals.interventions.to_string(),
        dollars(totals.cost) + &coverage,
        time(totals.milliseconds),
    ]
}
