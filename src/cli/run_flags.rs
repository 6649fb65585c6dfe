//! The flags of `run`, which `batch` and `watch` share, and the assignment that they describe.

use std::path::PathBuf;

use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};

use super::goal::GoalArguments;
use crate::config::{Folders, Settings};
use crate::limits::{LONGEST_TEXT, read_within, text_too_long};
use crate::problem::{FileContext, Problem, Result};
use crate::run::{ApprovalMode, Assignment, Budget, Goal, split_names};

#[derive(Args, Clone)]
pub struct RunArguments {
    /// What the agent should do; `-` reads it from stdin
    #[arg(required_unless_present_any = ["issue", "native"])]
    pub task: Option<String>,
    /// Take the task from a GitHub issue or pull request: its address, owner/name#7, or just its number
    #[arg(long, value_name = "URL")]
    pub issue: Option<String>,
    /// A preset (claude, codex, gemini, opencode, qwen, openhands, builtin) or an agent from config.toml
    #[arg(long)]
    pub agent: Option<String>,
    /// The run's name; by default it is made from the task
    #[arg(long)]
    pub name: Option<String>,
    /// What goes ahead unasked: reads, also edits, also all that a sandbox contains, or everything [default: edits,
    /// or `default_approve` in config.toml]
    #[arg(long, value_name = "MODE", value_parser = approval_mode())]
    pub approve: Option<ApprovalMode>,
    /// Start from this commit instead of your current files
    #[arg(long, value_name = "REF")]
    pub from: Option<String>,
    /// Run the agent and the goal in the current folder instead of at the top of the project
    #[arg(long)]
    pub here: bool,
    /// One of the models that the agent offers
    #[arg(long)]
    pub model: Option<String>,
    /// How hard the model thinks: one of the levels that the agent offers, such as low or high
    #[arg(long)]
    pub effort: Option<String>,
    /// Run it on this machine from [hosts] in config.toml
    #[arg(long, value_name = "NAME")]
    pub host: Option<String>,
    /// Refuse changes until you have approved the agent's plan
    #[arg(long)]
    pub plan: bool,
    /// Attach an image, if the agent takes them. Repeatable
    #[arg(long, value_name = "FILE")]
    pub image: Vec<PathBuf>,
    /// Hold the run with an alert before it makes more tool calls than this
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    pub max_steps: Option<u64>,
    /// Hold the run after this much work; waiting for you does not count
    #[arg(long, value_name = "N", value_parser = positive)]
    pub max_minutes: Option<f64>,
    /// Hold the run at this cost, if its agent reports one
    #[arg(long, value_name = "USD", value_parser = positive)]
    pub max_cost: Option<f64>,
    /// Start this many runs of the task, to compare; prints one name a line
    #[arg(long, value_name = "N")]
    pub attempts: Option<usize>,
    /// Start once this run is ready, on its files. Repeatable, or separated by commas
    #[arg(long, value_name = "RUN", conflicts_with = "from")]
    pub after: Vec<String>,
    /// Split --items over this many runs, with one counter; prints one name a line
    #[arg(long, value_name = "N", conflicts_with_all = ["attempts", "from"])]
    pub shards: Option<usize>,
    /// Limit only where it writes, with Landlock. `--approve auto` has a fuller sandbox
    #[arg(long)]
    pub sandbox: bool,
    /// Go ahead even if the git repository is your whole home folder
    #[arg(long)]
    pub whole_home: bool,
    /// Start in Claude Code's or Codex's own interface, where you can also give the task
    #[arg(long, conflicts_with_all = ["attempts", "host", "wait", "after", "shards"])]
    pub native: bool,
    /// Wait for the run, as `foredeck wait` does
    #[arg(long)]
    pub wait: bool,
    #[command(flatten)]
    pub goal: GoalArguments,
}

pub fn approval_mode() -> impl TypedValueParser<Value = ApprovalMode> {
    PossibleValuesParser::new(ApprovalMode::ALL.map(ApprovalMode::name))
        .map(|name| ApprovalMode::ALL.into_iter().find(|mode| mode.name() == name).unwrap_or_default())
}

pub fn default_approval_mode() -> Result<ApprovalMode> {
    Ok(Settings::load(&Folders::locate()?)?.default_approve.unwrap_or_default())
}

pub fn positive(text: &str) -> Result<f64, &'static str> {
    text.trim_start_matches('$')
        .parse()
        .ok()
        .filter(|number: &f64| number.is_finite() && *number > 0.0)
        .ok_or("give a number above 0")
}

/// The project and the issue are left to the caller.
pub fn assignment(arguments: RunArguments) -> Result<Assignment> {
    let task = if arguments.task.as_deref() == Some("-") {
        read_input("the task")?
    } else {
        arguments.task.unwrap_or_default()
    };
    Ok(Assignment {
        task: if task.trim().is_empty() { task } else { with_images(task, &arguments.image)? },
        name: arguments.name.unwrap_or_default(),
        agent: arguments.agent.unwrap_or_default(),
        approve: arguments.approve.map_or_else(default_approval_mode, Ok)?,
        goal: arguments.goal.read(Goal::default())?,
        model: arguments.model.filter(|model| !model.is_empty()),
        effort: arguments.effort.filter(|effort| !effort.is_empty()),
        from: arguments.from,
        here: arguments.here,
        budget: Budget { steps: arguments.max_steps, minutes: arguments.max_minutes, cost: arguments.max_cost },
        plan_first: arguments.plan,
        host: arguments.host,
        sandbox: arguments.sandbox,
        whole_home: arguments.whole_home,
        native: arguments.native,
        after: arguments.after.iter().flat_map(|names| split_names(names)).collect(),
        ..Assignment::default()
    })
}

/// The supervisor attaches the images that a message names.
pub fn with_images(mut text: String, images: &[PathBuf]) -> Result<String> {
    for image in images {
        text += &format!("\n@\"{}\"", image.canonicalize().at("find", image)?.display());
    }
    Ok(text)
}

pub fn read_input(what: &str) -> Result<String> {
    let bytes = read_within(std::io::stdin(), LONGEST_TEXT).at("read", "stdin".as_ref())?;
    let text = super::output::text_of(&bytes.ok_or_else(|| text_too_long(what))?, format!("{what} on stdin"));
    if text.contains('\0') {
        return Err(Problem::usage(format!("{what} on stdin is not text"), "Give it as UTF-8."));
    }
    Ok(text.trim_end().to_owned())
}
