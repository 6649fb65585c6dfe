//! The goal flags of `foredeck run`, and `foredeck goal`.

use std::io::Read;
use std::path::{Path, PathBuf};

use clap::Args;
use serde_json::{Value, json};

use super::output;
use super::session::Session;
use crate::goal::guidance;
use crate::problem::{Problem, Result};
use crate::protocol::{Order, Reply, expect_reply};
use crate::run::{Goal, GoalRow, Run, Section, read_count, read_items};
use crate::text::one_line;

const LARGEST_LIST: u64 = 16 << 20;

#[derive(Args, Clone, Default, PartialEq, Eq)]
#[command(
    next_help_heading = "Goal (its commands run the workspace's code unasked, by `sh -c` or your `shell` setting)"
)]
pub struct GoalArguments {
    /// A command that must pass before the run is ready. Repeatable
    #[arg(long = "check", value_name = "CMD")]
    checks: Vec<String>,
    /// A command that runs tests; all that it runs at the start must pass
    #[arg(long, value_name = "CMD")]
    tests: Option<String>,
    /// A backlog, one item a line; each must pass --verify. `-` reads stdin
    #[arg(long, value_name = "FILE")]
    items: Option<PathBuf>,
    /// How many distinct items the agent must find that pass --verify
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    count: Option<String>,
    /// A command that judges the item in $FOREDECK_ITEM
    #[arg(long, value_name = "CMD")]
    verify: Option<String>,
    /// Files that the run must not change; scripts that these commands run are protected anyway. Repeatable
    #[arg(long, value_name = "GLOB")]
    protect: Vec<String>,
    /// Files that the run may change after all. Repeatable
    #[arg(long, value_name = "GLOB")]
    unprotect: Vec<String>,
}

#[derive(Args)]
pub struct GoalCommand {
    run: String,
    /// Drop the present goal first. Without this, each flag replaces only its own part
    #[arg(long)]
    clear: bool,
    #[command(flatten)]
    goal: GoalArguments,
}

impl GoalArguments {
    /// The goal that the flags give, with each part that they leave out taken from `defaults`.
    pub fn read(self, defaults: Goal) -> Result<Goal> {
        let goal = Goal {
            checks: self.checks,
            tests: self.tests,
            items: self.items.as_deref().map(read_items_file).transpose()?.unwrap_or_default(),
            count: self.count.as_deref().map(read_count).transpose()?,
            verify: self.verify,
            protect: self.protect,
            unprotect: self.unprotect,
        };
        goal.or(defaults).validated()
    }
}

pub fn read_items_file(path: &Path) -> Result<Vec<String>> {
    let mut bytes = Vec::new();
    let mut read = |source: &mut dyn Read| source.take(LARGEST_LIST + 1).read_to_end(&mut bytes);
    let length = match path == Path::new("-") {
        true => read(&mut std::io::stdin()),
        false => std::fs::File::open(path).and_then(|mut file| read(&mut file)),
    };
    let refuse = |cause: &str, remedy: &str| Problem::usage(format!("{} {cause}", path.display()), remedy);
    let length =
        length.map_err(|error| refuse(&format!("cannot be read: {error}"), "Name a file with one item a line."))?;
    if length as u64 > LARGEST_LIST {
        return Err(refuse("is larger than 16 MiB", "Split the list between several runs."));
    }
    read_items(&output::text_of(&bytes, path.display())).map_err(|problem| problem.during(&path.display().to_string()))
}

pub async fn show_or_edit(session: &mut Session, GoalCommand { run: name, clear, goal }: GoalCommand) -> Result<()> {
    let mut run = session.find(&name).await?;
    if clear || goal != GoalArguments::default() {
        let present = if clear { Goal::default() } else { run.assignment.goal };
        // Each alert offers one exception, so a later one must not take back an earlier one.
        let mut unprotect = present.unprotect.clone();
        unprotect.retain(|glob| !goal.unprotect.contains(glob));
        let goal = GoalArguments { unprotect: [unprotect, goal.unprotect].concat(), ..goal }.read(present)?;
        run = expect_reply!(session.steer(&name, Order::SetGoal(Box::new(goal))).await?, Reply::Run(run) => *run)?;
    }
    if session.json {
        output::json(&as_json(&run))
    } else {
        print(&run)
    }
    Ok(())
}

fn as_json(run: &Run) -> Value {
    json!({
        "goal": run.assignment.goal,
        "met": run.is_goal_met(),
        "progress": run.progress(),
        "drift": run.progress().drift(),
        "rate": run.goal_rate(crate::process::now()),
        "history": run.goal_history(),
        "tallies": run.tallies(),
        "rows": run.goal_rows(),
    })
}

fn print(run: &Run) {
    let (goal, progress) = (&run.assignment.goal, run.progress());
    if goal.is_empty() {
        output::line(&format!("{} has no goal. `foredeck goal --help` says how to give it one.", run.name()));
    } else {
        let verdict = if progress.stale { "stale".to_owned() } else { progress.verdict().unwrap_or_default() };
        output::line(&format!("{} ({verdict})", guidance::tally(run)));
        output::line(&format!(
            "claimed {}, duplicates {}, false completions {}",
            progress.claimed, progress.duplicates, progress.false_completions
        ));
    }
    goal.verify.iter().for_each(|verify| output::line(&format!("verify: {verify}")));
    goal.protect.iter().for_each(|glob| output::line(&format!("protect: {glob}")));
    goal.unprotect.iter().for_each(|glob| output::line(&format!("unprotect: {glob}")));
    let cells = |row: &GoalRow<'_>| {
        let kind = match row.section {
            Section::Checks => "check",
            Section::Tests => "tests",
            Section::Backlog | Section::Count => "item",
        };
        let state = format!("{}{}", row.word(), if row.stale { " (stale)" } else { "" });
        vec![kind.to_owned(), state, one_line(row.text, 80), row.reason.clone().unwrap_or_default()]
    };
    output::table(&run.goal_rows().iter().map(cells).collect::<Vec<_>>());
}
