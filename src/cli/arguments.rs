//! The command line's grammar.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{Parser, Subcommand};

use super::changes::{AcceptArguments, ForkArguments, Selection};
use super::run_flags::{RunArguments, approval_mode, positive};
use crate::run::{ApprovalMode, StepNumber};

/// Supervise several coding agents at once. With no command, opens the dashboard.
#[derive(Parser)]
#[command(name = "foredeck", version, override_usage = "foredeck [RUN] [--all]\n       foredeck <COMMAND>")]
pub struct Arguments {
    /// The run to select in the dashboard
    #[arg(value_name = "RUN")]
    pub selected: Option<String>,
    /// Open the dashboard for every project
    #[arg(long)]
    pub all: bool,
    /// Print the result as JSON
    #[arg(long, global = true)]
    pub json: bool,
    #[command(subcommand)]
    pub command: Option<Command>,
}

#[derive(Subcommand)]
pub enum Command {
    /// Open the dashboard on a sample project with scripted runs. Needs no key and no network
    Demo,
    /// Start a run and print its name
    Run(RunArguments),
    /// Go on with a run in Claude Code's or Codex's own interface, still supervised. Ctrl-Z leaves it
    Attach { run: String },
    /// Make a run of a conversation that you began in Claude Code or Codex, and print its name
    Adopt(super::adopt::AdoptArguments),
    /// Start a run for each entry of a TOML, JSON Lines or CSV file
    Batch(super::batch::BatchArguments),
    /// Start a run whenever an allowed user mentions a trigger word on GitHub
    Watch(super::github::WatchArguments),
    /// List this project's runs
    List {
        /// Every project's runs
        #[arg(long)]
        all: bool,
    },
    /// Show one run
    Show { run: String },
    /// Print a run's steps
    Log {
        run: String,
        /// Keep printing until the run stops; a step that changes is printed again
        #[arg(long, short)]
        follow: bool,
        /// Play the steps back at the pace at which they were taken
        #[arg(long, conflicts_with = "follow")]
        play: bool,
        /// Play them back this many times as fast
        #[arg(long, value_name = "X", conflicts_with = "follow", value_parser = positive)]
        speed: Option<f64>,
    },
    /// Wait until a run stops or needs you. Exits 0 if ready or accepted, 3 if waiting, 124 on timeout
    Wait {
        run: String,
        #[arg(long, value_name = "SECONDS", value_parser = seconds)]
        timeout: Option<std::time::Duration>,
    },
    /// List open approvals, questions and alerts, oldest first
    Inbox {
        /// Every project's requests
        #[arg(long)]
        all: bool,
    },
    /// Let an action go ahead
    Approve(super::decide::ApproveArguments),
    /// Refuse an action, or decline a question
    Deny {
        id: String,
        /// Tell the agent why, or what to do instead
        #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
        reason: Option<String>,
    },
    /// Answer a question, with one of its options or your own words
    Answer {
        id: String,
        #[arg(allow_negative_numbers = true)]
        text: String,
    },
    /// Redirect a run at its next step, or wake one that has stopped
    Say {
        run: String,
        /// `-` reads it from stdin
        text: String,
        /// Interrupt the current step
        #[arg(long)]
        now: bool,
        /// Attach an image, if the agent takes them. Repeatable
        #[arg(long, value_name = "FILE")]
        image: Vec<PathBuf>,
    },
    /// Stop a run's work until it is resumed
    Pause { run: String },
    /// Let a paused, interrupted or failed run go on
    Resume {
        #[arg(required_unless_present = "all", conflicts_with = "all")]
        run: Option<String>,
        /// Every paused or interrupted run of this project
        #[arg(long)]
        all: bool,
    },
    /// Change a run's approval mode, model or effort
    Set(super::decide::SetArguments),
    /// List the models that a run's agent offers, or switch to one
    Model { run: String, model: Option<String> },
    /// Show a run's goal item by item, or change it
    Goal(super::goal::GoalCommand),
    /// Say what happened in a run, or in every open one, in at most 60 words each
    Brief { run: Option<String> },
    /// List what deserves a look in a run's changes, and the order in which to read them
    Review(super::review::ReviewArguments),
    /// Print a run's changes as a patch that `git apply` takes
    Diff {
        run: String,
        /// Only this step's changes
        #[arg(long, value_name = "N")]
        step: Option<StepNumber>,
    },
    /// Put a run's files back as they were after a step, and pause it
    Rollback(super::changes::RollbackArguments),
    /// Merge a run's changes into your checkout, commit them to a new branch, or open a pull request
    Accept(AcceptArguments),
    /// Revert a run's changes in its workspace, and tell the agent; it is sent back if the goal then fails
    Reject(Selection),
    /// Merge your checkout's newer changes into a run; conflicts go to the agent
    Sync { run: String },
    /// Sync, verify and accept ready runs one at a time; stops at the first that conflicts or fails
    Land(super::land::LandArguments),
    /// Serve a run's files with the project's preview command, and print the address
    Preview {
        run: String,
        #[arg(long)]
        stop: bool,
    },
    /// End a run that has no unaccepted work, such as one that only answered a question
    Archive { run: String },
    /// Start a new run from another's files, and print its name
    Fork(ForkArguments),
    /// Rank a run and its other attempts and forks, by progress, findings and evidence
    Compare { run: String },
    /// Read another agent's log as a read-only run, and print its name
    Import(super::import::ImportArguments),
    /// Print a run as a document
    Export(super::export::ExportArguments),
    /// Find words in the tasks, commands, messages and output of past runs
    Search(super::history::SearchArguments),
    /// Show outcomes, interventions, cost and time, by run and by agent
    History {
        /// Every project's runs
        #[arg(long)]
        all: bool,
    },
    /// Show disk use per run, and free what holds no unaccepted work
    Gc {
        /// Only show
        #[arg(long)]
        dry_run: bool,
        /// Also free finished workspaces that hold files which accept left out
        #[arg(long)]
        force: bool,
    },
    /// End a run and delete its workspace
    Discard {
        run: String,
        /// Even though it has changes that were not accepted
        #[arg(long)]
        force: bool,
    },
    /// Summarise a shell command and say whether it would go ahead. Runs nothing
    Explain {
        /// Read from stdin if absent
        command: Option<String>,
        /// By default as for `run`
        #[arg(long, value_name = "MODE", value_parser = approval_mode())]
        approve: Option<ApprovalMode>,
    },
    /// List the allow and deny rules that hold in this project
    Rules {
        /// Take this rule out of wherever it is kept
        #[arg(long, value_name = "RULE")]
        remove: Option<String>,
    },
    /// Propose set-up, tests and rules for this project, and save them as .foredeck.toml
    Init {
        /// Save without asking
        #[arg(long, short)]
        yes: bool,
        /// Take over your Claude Code rules for shell commands without asking
        #[arg(long)]
        claude_rules: bool,
        /// Make `--approve auto` your default without asking, if the sandbox works here
        #[arg(long)]
        auto: bool,
    },
    /// List the skills that this project's runs can get
    Skills,
    /// Draft a reusable workflow from a run that was verified and accepted
    Workflow {
        run: String,
        /// Make the draft, as you have edited it, a skill
        #[arg(long)]
        approve: bool,
        /// Have the built-in agent's model put the draft's steps in more general words
        #[arg(long, conflicts_with = "approve")]
        refine: bool,
    },
    /// Check git, agents, keys, the sandbox, the terminal and the hosts
    Doctor(super::doctor::DoctorArguments),
    /// Trust this project's .foredeck.toml as it is now
    Trust,
    /// Pause all runs, end their processes and stop the supervisor
    Shutdown,
    /// Serve Foredeck's own agent to an ACP client on stdio
    Agent {
        /// Where to keep conversations, instead of the state folder
        #[arg(long, value_name = "FOLDER")]
        sessions: Option<PathBuf>,
        #[arg(long, hide = true)]
        demo: bool,
    },
    /// Print the completion script for a shell
    Completions { shell: clap_complete::Shell },
    /// Print the manual page
    Man,
    /// Print the notices of the bundled syntax definitions
    Licences,
    /// The supervisor's protocol on stdio, for another machine or a script
    Relay,
    /// Run the supervisor, which otherwise starts by itself
    Supervisor {
        /// Stay attached and never exit for being idle, as systemd or a container needs
        #[arg(long)]
        foreground: bool,
    },
    #[command(hide = true)]
    Keeper {
        #[arg(long)]
        writable: Vec<PathBuf>,
        program: OsString,
        arguments: Vec<OsString>,
    },
    #[command(hide = true)]
    Contain {
        #[command(subcommand)]
        task: crate::sandbox::Task,
    },
    #[command(hide = true)]
    Mcp { socket: PathBuf, token: String },
    #[command(hide = true)]
    Hook {
        socket: PathBuf,
        token: String,
        #[arg(long)]
        interface: bool,
        #[arg(long)]
        listen: bool,
    },
    #[command(hide = true)]
    Terminal { program: OsString, arguments: Vec<OsString> },
}

fn seconds(text: &str) -> Result<std::time::Duration, &'static str> {
    let seconds = text.parse::<f64>().ok().and_then(|seconds| std::time::Duration::try_from_secs_f64(seconds).ok());
    seconds.ok_or("give a number of seconds, such as 30 or 0.5")
}
